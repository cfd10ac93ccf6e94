//! Aligned columns that fit the terminal. Into a pipe nothing is cut.

use console::{Style, measure_text_width, truncate_str};

use super::printable;

const GAP: usize = 3;
/// No column is cut below this.
const NARROWEST: usize = 8;

#[derive(Default)]
pub struct Table {
    /// Still to be printed; a table that follows a watch is rendered again and again.
    header: Option<Vec<String>>,
    rows: Vec<Vec<String>>,
    widths: Vec<usize>,
    /// The leading columns, which say what a row is about and are never cut.
    names: usize,
    indent: usize,
}

impl Table {
    pub fn new<S: AsRef<str>>(header: impl IntoIterator<Item = S>) -> Self {
        let header: Vec<_> = header.into_iter().map(|title| title.as_ref().to_uppercase()).collect();
        let names = header.iter().position(|title| title == "NAME").map_or(0, |name| name + 1);
        Self { widths: header.iter().map(String::len).collect(), header: Some(header), names, ..Self::default() }
    }

    /// Labels and their values, with no header.
    pub fn of_fields<'a>(fields: impl IntoIterator<Item = (&'a str, String)>) -> Self {
        let mut table = Self { widths: vec![0; 2], names: 2, ..Self::default() };
        fields.into_iter().for_each(|(label, value)| table.push([label.into(), value]));
        table
    }

    pub fn with_header(self, shown: bool) -> Self {
        Self { header: self.header.filter(|_| shown), ..self }
    }

    /// Lets long lines wrap instead.
    pub fn uncut(self) -> Self {
        Self { names: self.widths.len(), ..self }
    }

    pub fn indented(self) -> Self {
        Self { indent: 2, ..self }
    }

    pub fn push(&mut self, cells: impl IntoIterator<Item = String>) {
        let measured = cells.into_iter().zip(&mut self.widths).map(|(cell, width)| {
            let cell =
                if cell.bytes().all(|byte| (b' '..=b'~').contains(&byte)) { cell } else { printable(&cell).into() };
            *width = text_width(&cell).max(*width);
            cell
        });
        self.rows.push(measured.collect());
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// Takes what has not been rendered yet.
    pub fn render(&mut self) -> String {
        self.render_within(super::width())
    }

    fn render_within(&mut self, room: Option<usize>) -> String {
        let widths = self.fitted_widths(room.unwrap_or(usize::MAX));
        let colours = console::colors_enabled();
        let header = self.header.take().into_iter().map(|cells| (cells, true));
        let mut text = String::new();
        for (cells, is_header) in header.chain(self.rows.drain(..).map(|cells| (cells, false))) {
            let mut padding = self.indent;
            for (cell, width) in cells.iter().zip(&widths) {
                let cell = if text_width(cell) > *width { truncate_str(cell, *width, "…") } else { cell.into() };
                if !cell.is_empty() {
                    text.extend(std::iter::repeat_n(' ', std::mem::take(&mut padding)));
                }
                match colours.then(|| if is_header { Style::new().bold() } else { colour_of(&cell) }) {
                    Some(style) => text += &style.apply_to(&cell).to_string(),
                    None => text += &cell,
                }
                padding += width.saturating_sub(text_width(&cell)) + GAP;
            }
            text.push('\n');
        }
        text
    }

    /// Narrows the widest column, again and again, until the table fits or nothing can give.
    fn fitted_widths(&self, room: usize) -> Vec<usize> {
        let mut widths: Vec<_> = self
            .widths
            .iter()
            .enumerate()
            .map(|(column, width)| if column < self.names { *width } else { room.min(*width) })
            .collect();
        let needed = self.indent + widths.iter().sum::<usize>() + GAP * widths.len().saturating_sub(1);
        for _ in room..needed {
            match widths[self.names..].iter_mut().max() {
                Some(widest) if *widest > NARROWEST => *widest -= 1,
                _ => break,
            }
        }
        widths
    }
}

fn text_width(text: &str) -> usize {
    if text.is_ascii() { text.len() } else { measure_text_width(text) }
}

fn colour_of(cell: &str) -> Style {
    match cell {
        "ready" | "True" | "Active" => Style::new().green(),
        "provisioning" | "closing" | "Terminating" | "Warning" | "qemu-tcg" => Style::new().yellow(),
        "failed" | "False" => Style::new().red(),
        "parked" | "hibernated" | "closed" | "-" => Style::new().dim(),
        _ => Style::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rendered(rows: &[[&str; 2]], room: Option<usize>) -> String {
        let mut table = Table::new(["Name", "Message"]);
        rows.iter().for_each(|row| table.push(row.map(String::from)));
        console::strip_ansi_codes(&table.render_within(room)).into()
    }

    #[test]
    fn a_narrow_terminal_cuts_the_message_and_never_the_name() {
        let text = rendered(&[["a-rather-long-name", "building the image, which takes a while"]], Some(32));
        assert_eq!(text, "NAME                 MESSAGE\na-rather-long-name   building t…\n");
    }

    #[test]
    fn wide_characters_line_up() {
        assert_eq!(rendered(&[["日本語", "x"], ["a", "y"]], None), "NAME     MESSAGE\n日本語   x\na        y\n");
    }

    #[test]
    fn control_characters_are_shown_and_not_obeyed() {
        assert_eq!(rendered(&[["a", "\x1b[2J\n\u{202e}"]], None), "NAME   MESSAGE\na      \\u{1b}[2J\\n\\u{202e}\n");
    }
}
