//! The initramfs: the kernel's modules and the agent. No image holds the agent, so any image boots with the newest one.

use std::borrow::Cow;
use std::io::{self, Write};

use anyhow::{Context, Result, ensure};
use cpio::newc::{self, Builder, ModeFileType};
use rigs_platform::{Arch, GUEST_AGENT};

pub fn agent() -> Result<Cow<'static, [u8]>> {
    const EMBEDDED: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/agent"));
    let Some(path) = std::env::var_os(GUEST_AGENT) else { return Ok(EMBEDDED.into()) };
    let program = std::fs::read(&path).with_context(|| format!("cannot read {path:?}, which {GUEST_AGENT} names"))?;
    ensure!(Arch::of_program(&program[..]).is_some(), "{GUEST_AGENT} must name a Linux program for amd64 or arm64");
    Ok(program.into())
}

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
pub fn assemble(mut modules: Vec<u8>) -> Result<Vec<u8>> {
    modules.extend(archive([(member("init", ModeFileType::Regular), &*agent()?)])?);
    Ok(modules)
}
