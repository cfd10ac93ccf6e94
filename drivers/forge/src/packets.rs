//! The start of a push (gitprotocol-pack): the refs that it would change. It is read so that a person can be asked.

use anyhow::{Context, Result, bail, ensure};
use tokio::io::{AsyncRead, AsyncReadExt};

const LARGEST_LIST: usize = 128 << 10;
const FLUSH: &[u8] = b"0000";

#[derive(Debug, Default, PartialEq)]
pub struct Commands {
    /// All that was read, to be sent on.
    pub bytes: Vec<u8>,
    pub updates: Vec<Update>,
    pub has_side_band: bool,
    /// Options follow the list, and can make a forge do more, such as merge.
    pub options: Vec<String>,
}

#[derive(Debug, PartialEq)]
pub struct Update {
    pub name: String,
    pub old: String,
    pub new: String,
}

impl Commands {
    /// Refuses what it does not understand, so that what is shown is what the forge will do.
    pub async fn read(input: &mut (impl AsyncRead + Unpin)) -> Result<Self> {
        let (mut commands, mut has_options) = (Self::default(), false);
        while let Some(line) = commands.next_line(input).await? {
            let (command, capabilities) = line.split_once('\0').unwrap_or((&line, ""));
            let has = |capability| capabilities.contains(capability);
            (commands.has_side_band, has_options) =
                (commands.has_side_band || has("side-band"), has_options || has("push-options"));
            let is_id = |id: &str| matches!(id.len(), 40 | 64) && id.bytes().all(|it| it.is_ascii_hexdigit());
            match command.split(' ').collect::<Vec<_>>()[..] {
                ["shallow", id] if is_id(id) && capabilities.is_empty() => {}
                [old, new, name]
                    if is_id(old) && is_id(new) && name.starts_with("refs/") && !name.contains(char::is_control) =>
                {
                    commands.updates.push(Update { name: name.to_owned(), old: old.to_owned(), new: new.to_owned() })
                }
                _ => bail!("the broker relays only a plain push, not a signed one"),
            }
        }
        while has_options && let Some(option) = commands.next_line(input).await? {
            commands.options.push(option);
        }
        Ok(commands)
    }

    async fn next_line(&mut self, input: &mut (impl AsyncRead + Unpin)) -> Result<Option<String>> {
        let mut prefix = [0; 4];
        input.read_exact(&mut prefix).await?;
        self.bytes.extend(prefix);
        if prefix == FLUSH {
            return Ok(None);
        }
        let length = str::from_utf8(&prefix)
            .ok()
            .filter(|it| !it.starts_with('+'))
            .and_then(|it| usize::from_str_radix(it, 16).ok()?.checked_sub(4));
        let mut line = vec![0; length.context("the push is malformed")?];
        ensure!(self.bytes.len() + line.len() <= LARGEST_LIST, "the push names too many refs; push fewer at a time");
        input.read_exact(&mut line).await?;
        self.bytes.extend(&line);
        Ok(Some(String::from_utf8(line.trim_suffix(b"\n").to_vec()).context("a ref's name is not UTF-8")?))
    }

    /// For a person.
    pub fn describe(&self) -> String {
        let is_nothing = |id: &str| id.bytes().all(|it| it == b'0');
        let of_update = |Update { name, old, new }: &Update| match (is_nothing(old), is_nothing(new)) {
            (_, true) => format!("delete {name}"),
            (true, _) => format!("create {name} at {}", &new[..12]),
            _ => format!("move {name} from {} to {}", &old[..12], &new[..12]),
        };
        let options = self.options.iter().map(|option| format!("option {option:?}"));
        self.updates.iter().map(of_update).chain(options).collect::<Vec<_>>().join(", ")
    }

    /// Makes the pushing git print the message and fail.
    pub fn refusal(&self, message: &str) -> Vec<u8> {
        error(if self.has_side_band { "\x03" } else { "ERR " }, message)
    }
}

/// For a git that is waiting for the list of refs.
pub fn early_refusal(message: &str) -> Vec<u8> {
    error("ERR ", message)
}

fn error(mark: &str, message: &str) -> Vec<u8> {
    let line = format!("{mark}rigs: {}\n", message.chars().take(2000).collect::<String>());
    format!("{:04x}{line}", line.len() + 4).into()
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use proptest::prelude::*;

    use super::*;

    fn read(mut bytes: &[u8]) -> Result<Commands> {
        Commands::read(&mut bytes).now_or_never().unwrap()
    }

    fn packets(lines: &[&str]) -> String {
        lines
            .iter()
            .map(|line| if line.is_empty() { "0000".to_owned() } else { format!("{:04x}{line}", line.len() + 4) })
            .collect()
    }

    #[test]
    fn a_push_is_described_whole_or_refused() {
        let [none, one] = ["0", "1"].map(|digit| digit.repeat(40));
        let lines = [
            &*format!("{none} {one} refs/heads/a\0 push-options"),
            &format!("{one} {none} refs/tags/b\n"),
            "",
            "merge",
            "",
        ];
        let commands = read((packets(&lines) + "PACK").as_bytes()).unwrap();
        assert_eq!(commands.describe(), "create refs/heads/a at 111111111111, delete refs/tags/b, option \"merge\"");
        assert_eq!(commands.bytes, packets(&lines).as_bytes());
        for line in
            ["push-cert\0", &format!("{none} {one} refs/heads/a b"), &format!("{none} {one} refs/heads/a\n{one}")]
        {
            assert!(read(packets(&[line, ""]).as_bytes()).is_err(), "{line}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn what_is_sent_on_is_what_was_read(noise in "(000[0-5]|0034shallow a{40}|[+a\n\0]){0,6}") {
            if let Ok(commands) = read(noise.as_bytes()) {
                prop_assert!(noise.as_bytes().starts_with(&commands.bytes) && commands.bytes.ends_with(FLUSH) && commands.updates.is_empty());
            }
        }
    }
}
