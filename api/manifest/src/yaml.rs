//! Parses YAML into trees that remember their lines, and keep scalars as they were typed.

use std::{
    borrow::Cow,
    collections::{HashMap, HashSet},
    rc::Rc,
};

use rigs_crds::{FieldPath, Step};
use serde::de::IgnoredAny;
use serde_json::Deserializer;
use serde_saphyr::granit_parser::{Event, Parser, ScanError};

use crate::limits;

/// What each node counts for against the limit on expansion, beside its text.
const NODE_WEIGHT: usize = 16;

/// An alias shares the node of its anchor, so the tree is never larger than the file.
#[derive(Debug)]
pub(crate) struct Node {
    pub line: usize,
    pub content: Content,
    /// The size and the depth with all aliases expanded.
    weight: usize,
    depth: usize,
}

#[derive(Debug)]
pub(crate) enum Content {
    /// Without quotes, so that it may stand for a number, a boolean or null.
    Plain(String),
    Text(String),
    List(Vec<Rc<Node>>),
    Mapping(Vec<Entry>),
}

#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub key: Rc<str>,
    pub line: usize,
    pub value: Rc<Node>,
}

/// A line, and what is wrong there.
pub(crate) type Flaw = (usize, String);

/// The documents up to the first flaw that stops the parser, and all flaws.
pub(crate) fn parse(text: &str) -> (Vec<Rc<Node>>, Vec<Flaw>) {
    let mut builder = Builder::default();
    let outcome = json_objects(text).unwrap_or(vec![text.into()]).into_iter().try_fold(0, |lines_before, part| {
        for event in Parser::new_from_str(&part) {
            let (event, span) =
                event.map_err(|error| (lines_before + error.marker().line(), explain(&error, part.as_ref())))?;
            builder.take(event, lines_before + span.start.line())?;
        }
        Ok(lines_before + part.matches('\n').count())
    });
    builder.flaws.extend(outcome.err());
    (builder.documents, builder.flaws)
}

/// Splits JSON values that follow one another with no `---`, as jq prints them. Each is then YAML by itself.
fn json_objects(text: &str) -> Option<Vec<Cow<'_, str>>> {
    let (mut values, mut parts, mut start) = (Deserializer::from_str(text).into_iter::<IgnoredAny>(), Vec::new(), 0);
    while values.next().transpose().ok()?.is_some() {
        parts.push(&text[start..values.byte_offset()]);
        start = values.byte_offset();
    }
    parts.iter().all(|part| part.ends_with('}')).then(|| parts.into_iter().map(escape_for_yaml).collect())
}

/// JSON lets a few characters stand in a string that YAML wants escaped.
fn escape_for_yaml(json: &str) -> Cow<'_, str> {
    let needs_escape = |c: char| matches!(c, '\u{7f}'..='\u{9f}' | '\u{fffe}' | '\u{ffff}');
    if !json.contains(needs_escape) {
        return json.into();
    }
    json.chars().map(|c| if needs_escape(c) { format!("\\u{:04x}", u32::from(c)) } else { c.into() }).collect()
}

fn explain(error: &ScanError, text: &str) -> String {
    let cause = error.info().to_string();
    if cause.contains("recursion limit") {
        return too_deep();
    }
    if let Some(line) = text.lines().position(|line| line.contains(":\u{a0}") || line.starts_with('\u{a0}')) {
        return format!("not valid YAML: {cause}; line {} has a no-break space in place of a space", line + 1);
    }
    let hints = [
        ("anchor", "; text that starts with `*` or `&` needs quotes"),
        ("tab", "; indent with spaces"),
        ("mapping values", "; check the indentation, and quote text that holds `: `"),
    ];
    let hint = hints.into_iter().find_map(|(word, hint)| cause.contains(word).then_some(hint));
    format!("not valid YAML: {cause}{}", hint.unwrap_or_default())
}

fn too_deep() -> String {
    format!("nests deeper than the limit of {} levels", limits::NESTING)
}

#[derive(Default)]
struct Builder {
    documents: Vec<Rc<Node>>,
    flaws: Vec<Flaw>,
    open: Vec<Open>,
    anchors: HashMap<usize, Rc<Node>>,
    expanded: usize,
    values: usize,
}

/// A list or mapping whose end has not come yet. A mapping's keys and values alternate.
struct Open {
    line: usize,
    anchor: usize,
    children: Vec<Rc<Node>>,
}

impl Builder {
    fn take(&mut self, event: Event, line: usize) -> Result<(), Flaw> {
        let (node, anchor) = match event {
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                // The parser spells a value that was left out as `~`.
                let text = if style.is_omitted() { "".into() } else { value };
                let is_text = !style.is_plain() || tag.is_some_and(|tag| tag.is_yaml_core_schema_tag("str"));
                let weight = NODE_WEIGHT + text.len();
                let content = if is_text { Content::Text(text.into()) } else { Content::Plain(text.into()) };
                (Rc::new(Node { line, content, weight, depth: 0 }), anchor_id)
            }
            Event::Alias { anchor_id, .. } => (self.expand(anchor_id, line)?, 0),
            Event::SequenceStart { anchor_id, .. } | Event::MappingStart { anchor_id, .. } => {
                self.open.push(Open { line, anchor: anchor_id, children: Vec::new() });
                return self.check_depth(0, line);
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                let Some(Open { line, anchor, children }) = self.open.pop() else { return Ok(()) };
                let weight = NODE_WEIGHT + children.iter().map(|child| child.weight).sum::<usize>();
                let depth = 1 + children.iter().map(|child| child.depth).max().unwrap_or(0);
                let is_list = matches!(event, Event::SequenceEnd { .. });
                let content = if is_list { Content::List(children) } else { Content::Mapping(self.entries(&children)) };
                (Rc::new(Node { line, content, weight, depth }), anchor)
            }
            _ => return Ok(()),
        };
        self.values += 1;
        if self.values > limits::FILE_VALUES {
            return Err((
                line,
                format!("the file holds more than the limit of {} values; split it", limits::FILE_VALUES),
            ));
        }
        if anchor != 0 {
            self.anchors.insert(anchor, node.clone());
        }
        self.open.last_mut().map_or(&mut self.documents, |parent| &mut parent.children).push(node);
        Ok(())
    }

    fn expand(&mut self, anchor: usize, line: usize) -> Result<Rc<Node>, Flaw> {
        let node =
            self.anchors.get(&anchor).cloned().ok_or((line, "an alias cannot be inside its own anchor".into()))?;
        self.expanded += node.weight;
        if self.expanded > limits::FILE_BYTES {
            return Err((line, format!("aliases expand to more than the limit of {} MiB", limits::FILE_BYTES >> 20)));
        }
        self.check_depth(node.depth, line).map(|()| node)
    }

    fn check_depth(&self, below: usize, line: usize) -> Result<(), Flaw> {
        if self.open.len() + below > limits::NESTING {
            return Err((line, too_deep()));
        }
        Ok(())
    }

    /// Pairs keys with values, and brings in the mappings that `<<` names.
    fn entries(&mut self, children: &[Rc<Node>]) -> Vec<Entry> {
        let (mut entries, mut merged, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
        for [key, value] in children.as_chunks().0 {
            match (&key.content, &value.content) {
                (Content::Plain(name), Content::List(sources)) if name == "<<" => merged.extend(sources),
                (Content::Plain(name), _) if name == "<<" => merged.push(value),
                (Content::Plain(name) | Content::Text(name), _) if seen.insert(name.as_str()) => {
                    entries.push(Entry { key: name.as_str().into(), line: key.line, value: value.clone() });
                }
                (Content::Plain(name) | Content::Text(name), _) => {
                    let hint = if name == "apiVersion" { "put `---` between records" } else { "remove one" };
                    self.flaws.push((key.line, format!("{name:?} is given twice; {hint}")));
                }
                _ => {
                    self.flaws.push((key.line, "a key must be text; is this a template that was not filled in?".into()))
                }
            }
        }
        for source in merged {
            match &source.content {
                Content::Mapping(more) => entries.extend(more.iter().filter(|entry| seen.insert(&entry.key)).cloned()),
                _ => self.flaws.push((source.line, "`<<` takes a mapping, or a list of them".into())),
            }
        }
        entries
    }
}

impl Node {
    pub fn get(&self, key: &str) -> Option<&Entry> {
        let Content::Mapping(entries) = &self.content else { return None };
        entries.iter().find(|entry| *entry.key == *key)
    }

    pub fn text(&self) -> Option<&str> {
        match &self.content {
            Content::Plain(text) | Content::Text(text) => Some(text),
            _ => None,
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(&self.content, Content::Plain(text) if matches!(text.as_str(), "" | "~" | "null" | "Null" | "NULL"))
    }

    /// The line of a field, or of the nearest thing above it that is there.
    pub fn line_of(&self, path: &FieldPath) -> usize {
        let (mut node, mut line) = (self, self.line);
        for step in &path.0 {
            let below = match (step, &node.content) {
                (Step::Field(key), _) => node.get(key).map(|entry| (&*entry.value, entry.line)),
                (Step::Item(index), Content::List(items)) => items.get(*index).map(|item| (&**item, item.line)),
                _ => None,
            };
            let Some(below) = below else { break };
            (node, line) = below;
        }
        line
    }
}
