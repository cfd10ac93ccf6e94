//! The initramfs: the kernel's modules and the agent. No image holds the agent, so any image boots with the newest one.

use std::io::{self, Write};

use cpio::newc::{self, Builder, ModeFileType};

pub const AGENT: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/agent"));

fn archive<'a>(members: impl IntoIterator<Item = (Builder, &'a [u8])>) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    for (member, content) in members {
        let mut writer = member.write(&mut bytes, content.len() as u32);
        writer.write_all(content)?;
        writer.finish()?;
    }
    newc::trailer(bytes)
}

fn member(path: &str, kind: ModeFileType) -> Builder {
    Builder::new(path).mode(0o755).set_mode_file_type(kind)
}

/// The agent loads modules in the order of their file names.
pub(crate) fn modules(ordered: &[(String, Vec<u8>)]) -> io::Result<Vec<u8>> {
    let files = ordered.iter().enumerate().map(|(position, (name, content))| {
        (member(&format!("modules/{position:02}-{name}.ko"), ModeFileType::Regular), &content[..])
    });
    archive([(member("modules", ModeFileType::Directory), &[][..])].into_iter().chain(files))
}

/// The kernel unpacks one archive after another, so the agent's is simply appended to that of the modules.
pub fn assemble(mut modules: Vec<u8>) -> io::Result<Vec<u8>> {
    modules.extend(archive([(member("init", ModeFileType::Regular), AGENT)])?);
    Ok(modules)
}
