//! The UI as a short list: its text, and each control with a ref. It reads like a browser's snapshot.

use std::collections::HashMap;

use quick_xml::events::Event;
use quick_xml::{Reader, XmlVersion};
use rigs_verbs::error::{Fault, Result, clip};

use crate::device::Point;

const MOST_ELEMENTS: usize = 50_000;
const LONGEST_TEXT: usize = 2000;

/// An XML element's attributes.
pub struct Attributes(HashMap<String, String>);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Element {
    /// How many elements it is inside of.
    pub depth: usize,
    /// Empty for what is only text or layout.
    pub role: String,
    pub name: String,
    pub id: String,
    pub value: String,
    pub states: Vec<&'static str>,
    pub middle: Point,
}

impl Attributes {
    pub fn get(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    /// The first of these that is not empty.
    pub fn first(&self, names: &[&str]) -> String {
        names.iter().map(|name| self.get(name)).find(|it| !it.is_empty()).unwrap_or_default().to_owned()
    }

    /// The words of those attributes that have those values.
    pub fn words(&self, signs: &[(&str, &str, &'static str)]) -> Vec<&'static str> {
        signs.iter().filter(|(name, value, _)| self.get(name) == *value).map(|(.., word)| *word).collect()
    }
}

/// `interpret` gives `None` for what is not on the screen.
pub fn parse(xml: &str, interpret: fn(&Attributes) -> Option<Element>) -> Result<Vec<Element>> {
    let garbled = |cause: String| Fault::Failed.because("the device's UI tree cannot be read").quoting(&cause);
    let (mut reader, mut depth, mut elements) = (Reader::from_str(xml), 0usize, Vec::new());
    while elements.len() <= MOST_ELEMENTS {
        let (tag, has_children) = match reader.read_event().map_err(|error| garbled(error.to_string()))? {
            Event::Start(tag) => (tag, true),
            Event::Empty(tag) => (tag, false),
            Event::Eof => return Ok(elements),
            other => {
                depth = depth.saturating_sub(usize::from(matches!(other, Event::End(_))));
                continue;
            }
        };
        let mut attributes = tag.attributes();
        let pairs = attributes.with_checks(false).flatten().map(|it| {
            let value = it.normalized_value(XmlVersion::Implicit1_0).unwrap_or(it.value);
            (it.key.as_ref().to_owned(), clip(&value, LONGEST_TEXT))
        });
        elements.extend(interpret(&Attributes(pairs.collect())).map(|element| Element { depth, ..element }));
        depth += usize::from(has_children);
    }
    Err(garbled(format!("it has over {MOST_ELEMENTS} elements")))
}

/// Leaves out the layout. A control with no name of its own takes the text that is directly inside it.
pub fn condense(elements: Vec<Element>) -> Vec<Element> {
    // The controls around the current element: where each is in `kept`, and whether it takes its name from inside.
    let (mut kept, mut around) = (Vec::<Element>::new(), Vec::<(usize, bool)>::new());
    for element in elements {
        while around.last().is_some_and(|(index, _)| kept[*index].depth >= element.depth) {
            around.pop();
        }
        match around.last() {
            _ if !element.role.is_empty() => {
                around.push((kept.len(), element.name.is_empty() && !element.states.contains(&"scrollable")));
                kept.push(element);
            }
            _ if element.name.is_empty() => {}
            Some((index, _)) if kept[*index].name == element.name => {}
            Some((index, true)) if kept[*index].name.len() < LONGEST_TEXT => {
                let name = &mut kept[*index].name;
                name.extend([if name.is_empty() { "" } else { " " }, &element.name]);
            }
            _ => kept.push(element),
        }
    }
    kept
}

/// A line for each. The ref `e1` is the first element.
pub fn lines(elements: &[Element]) -> Vec<String> {
    let line = |(Element { role, name, id, value, states, .. }, number): (&Element, usize)| {
        // So that no text can pose as a control.
        let name = name.replace(char::is_control, " ").replace("](", "] (");
        if role.is_empty() {
            return name;
        }
        let id = (name.is_empty() && !id.is_empty()).then(|| format!("#{}", id.escape_debug()));
        let value = (!value.is_empty()).then(|| format!("{value:?}"));
        let details: Vec<_> = id.iter().chain(&value).map(String::as_str).chain(states.iter().copied()).collect();
        format!("[{name}]({})", format!("e{number} {} {}", role.escape_debug(), details.join(" ")).trim_end())
    };
    elements.iter().zip(1..).map(line).collect()
}

/// Where the element at `index` of an earlier list is now. Of several alike, it is sure only while there are as many.
pub fn find_again<'a>(before: &[Element], index: usize, now: &'a [Element]) -> Option<&'a Element> {
    let wanted = before.get(index)?;
    let is_alike = |it: &&Element| (&it.role, &it.name, &it.id) == (&wanted.role, &wanted.name, &wanted.id);
    let alike: Vec<_> = now.iter().filter(is_alike).collect();
    let is_sure = alike.len() == before.iter().filter(is_alike).count();
    alike.get(before[..index].iter().filter(is_alike).count()).copied().filter(|_| is_sure)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn plain(attributes: &Attributes) -> Option<Element> {
        Some(Element { role: attributes.first(&["role"]), name: attributes.first(&["name"]), ..Element::default() })
    }

    #[test]
    fn a_control_takes_the_text_inside_it_and_layout_is_left_out() {
        let xml = r#"<a><b role="row"><c><d name="Wi-Fi"/><d name="On &amp; up"/></c><e role="switch"/></b><f name="End"/></a>"#;
        assert_eq!(lines(&condense(parse(xml, plain).unwrap())), ["[Wi-Fi On & up](e1 row)", "[](e2 switch)", "End"]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_markup_gives_an_error_or_one_line_for_each_element(
            xml in r#"(<a>|</a>|<a role="r">|<a name="x\n\]\(e1"/>|<a name='&#0;&b;'/>|[<>"=a ]){0,30}"#,
        ) {
            for line in lines(&condense(parse(&xml, plain).unwrap_or_default())) {
                prop_assert!(!line.contains('\n') && line.matches("](").count() <= usize::from(line.starts_with('[')));
            }
        }

        #[test]
        fn an_element_is_found_again_wherever_the_others_have_gone(names in prop::collection::vec("[abc]", 1..9), pick: usize) {
            let element = |(name, row): (&String, u32)| Element { name: name.clone(), middle: [0, row], ..Element::default() };
            let before: Vec<_> = names.iter().zip(0..).map(element).collect();
            let index = pick % before.len();
            let now: Vec<_> = before.iter().filter(|it| it.name == before[index].name).cloned().collect();
            prop_assert_eq!(find_again(&before, index, &now), Some(&before[index]));
            prop_assert_eq!(find_again(&before, index, &now[1..]), None);
        }
    }
}
