//! The files, folders and standard input that `-f` names.

use std::{
    collections::{HashMap, HashSet},
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
};

use rigs_crds::{DEFAULT_WORKSPACE, Kind, Rig};

use crate::{
    Document, Fault, Faults,
    document::{self, Origin},
    limits,
};

#[derive(Clone, Debug, Eq, PartialEq)]
pub enum Source {
    StandardInput,
    /// `shown` is the path as it was typed; `path` is absolute.
    File {
        shown: PathBuf,
        path: PathBuf,
    },
    Folder {
        shown: PathBuf,
        path: PathBuf,
        recursive: bool,
    },
}

#[derive(Debug, Default)]
pub struct Manifests {
    /// In the order of the files, but workspaces first, and what a rig needs before the rigs.
    pub documents: Vec<Document>,
    /// The files that hold no record.
    pub empty_files: Vec<String>,
}

impl Source {
    /// `-` is standard input.
    pub fn new(typed: &Path, recursive: bool) -> Result<Self, Faults> {
        let shown = typed.to_owned();
        let source = match (typed.parent(), typed.file_name()) {
            _ if typed == Path::new("-") => Ok(Self::StandardInput),
            // The file itself may be a link, or a pipe that has no real path.
            (Some(folder), Some(name)) if !typed.is_dir() => {
                Path::new(".").join(folder).canonicalize().map(|folder| Self::File { shown, path: folder.join(name) })
            }
            _ => typed.canonicalize().map(|path| Self::Folder { shown, path, recursive }),
        };
        source.map_err(|cause| Faults(vec![unreadable(typed, &cause)]))
    }

    /// Whether the file at this absolute path, if there were one, would be read as part of this source.
    pub fn covers(&self, file: &Path) -> bool {
        match self {
            Self::StandardInput => false,
            Self::File { path, .. } => path == file,
            Self::Folder { path, recursive, .. } => file.strip_prefix(path).is_ok_and(|below| {
                let within_reach = *recursive || below.components().count() == 1;
                within_reach && has_manifest_extension(below) && !below.iter().any(|name| is_hidden(name.as_ref()))
            }),
        }
    }

    fn origins(&self) -> Result<Vec<Origin>, Fault> {
        let file = |shown: &Path, path: PathBuf| Origin {
            shown: shown.display().to_string(),
            folder: path.parent().unwrap_or(&path).into(),
            path: Some(path),
        };
        let here = || std::env::current_dir().map_err(|cause| unreadable(Path::new("."), &cause));
        match self {
            Self::StandardInput => Ok(vec![Origin { shown: "<stdin>".into(), path: None, folder: here()? }]),
            Self::File { shown, path } if document::is_stream(path) => {
                Ok(vec![Origin { folder: here()?, ..file(shown, path.clone()) }])
            }
            Self::File { shown, path } => Ok(vec![file(shown, path.clone())]),
            Self::Folder { shown, path: root, recursive } => {
                let mut found = Vec::new();
                list_files(root, *recursive, &mut found).map_err(|cause| unreadable(shown, &cause))?;
                found.retain(|path| self.covers(path));
                found.sort();
                Ok(found
                    .into_iter()
                    .map(|path| file(&shown.join(path.strip_prefix(root).unwrap_or(&path)), path))
                    .collect())
            }
        }
    }
}

fn list_files(folder: &Path, recursive: bool, found: &mut Vec<PathBuf>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if !entry.file_type()?.is_dir() {
            found.push(entry.path());
        } else if recursive && !is_hidden(entry.file_name().as_ref()) {
            list_files(&entry.path(), recursive, found)?;
        }
    }
    Ok(())
}

/// Editors keep their lock and swap files under such names.
fn is_hidden(name: &Path) -> bool {
    name.as_os_str().as_encoded_bytes().starts_with(b".")
}

fn has_manifest_extension(file: &Path) -> bool {
    file.extension().is_some_and(|found| ["yaml", "yml", "json"].iter().any(|known| found.eq_ignore_ascii_case(known)))
}

fn unreadable(path: &Path, cause: &io::Error) -> Fault {
    Fault { file: path.display().to_string(), line: None, message: format!("cannot be read: {cause}") }
}

impl Manifests {
    /// Reads every source. `workspace` is the one that `-n` names, which no record may contradict.
    pub fn read(sources: &[Source], workspace: Option<&str>) -> Result<Self, Faults> {
        let (mut manifests, mut faults, mut files) = (Self::default(), Vec::new(), HashSet::new());
        for source in sources {
            let origins = source.origins().map_err(|fault| faults.push(fault)).unwrap_or_default();
            for origin in origins.into_iter().filter(|origin| files.insert(origin.path.clone())) {
                let Ok(text) = read_text(&origin).map_err(|fault| faults.push(fault)) else { continue };
                let shown = origin.shown.clone();
                let documents = document::read_all(&text, origin, &mut faults);
                manifests.empty_files.extend(documents.is_empty().then_some(shown));
                manifests.documents.extend(documents);
            }
        }
        manifests.finish(workspace, faults)
    }

    /// Text that lies in no folder, so a relative path in it stays relative.
    pub fn of_text(text: &str, workspace: &str) -> Result<Self, Faults> {
        let (origin, mut faults) = (Origin { shown: "line".into(), path: None, folder: PathBuf::new() }, Vec::new());
        let text = decode(text.as_bytes(), &origin).map_err(|fault| Faults(vec![fault]))?;
        Self { documents: document::read_all(&text, origin, &mut faults), ..Self::default() }
            .finish(Some(workspace), faults)
    }

    fn finish(mut self, workspace: Option<&str>, mut faults: Vec<Fault>) -> Result<Self, Faults> {
        self.place(workspace, &mut faults);
        let documents = &mut self.documents;
        documents.sort_by_key(|document| document.kind != Kind::namespace());
        // A rig's set-up starts within milliseconds, and needs its rules and its image by then.
        let is_needed = |kind: &Kind| ["EgressAllowlist", "RigImage", "RigPolicy"].contains(&kind.name);
        let first_rig = documents.iter().position(|it| it.kind == Kind::of::<Rig>()).unwrap_or(documents.len());
        documents[first_rig..].sort_by_key(|it| !is_needed(it.kind));
        if faults.is_empty() { Ok(self) } else { Err(Faults(faults)) }
    }

    /// Puts each record in its workspace, and finds those that are declared twice.
    fn place(&mut self, chosen: Option<&str>, faults: &mut Vec<Fault>) {
        let mut declared = HashMap::new();
        for document in &mut self.documents {
            match (document.workspace(), chosen) {
                (Some(own), Some(chosen)) if own != chosen => {
                    let message = format!("is {own:?}, but -n says {chosen:?}; leave out one of them");
                    faults.push(document.locate(&rigs_crds::Fault::invalid("metadata.namespace", message)));
                }
                (None, _) if document.kind.namespaced => {
                    document.record["metadata"]["namespace"] = chosen.unwrap_or(DEFAULT_WORKSPACE).into();
                }
                _ => {}
            }
            let identity = (document.kind.name, document.workspace().map(String::from), document.name().to_owned());
            if let Some(first) = declared.insert(identity, document.position()) {
                let message = format!("this {} is also declared at {first}; rename or remove one", document.kind.name);
                faults.push(document.locate(&rigs_crds::Fault::invalid("metadata.name", message)));
            }
        }
    }
}

fn read_text(origin: &Origin) -> Result<String, Fault> {
    let mut bytes = Vec::new();
    let most = limits::FILE_BYTES as u64 + 1;
    let read = match &origin.path {
        Some(path) => File::open(path).and_then(|file| file.take(most).read_to_end(&mut bytes)),
        None => io::stdin().take(most).read_to_end(&mut bytes),
    };
    read.map_err(|cause| unreadable(origin.shown.as_ref(), &cause))?;
    decode(&bytes, origin)
}

fn decode(bytes: &[u8], origin: &Origin) -> Result<String, Fault> {
    if bytes.len() > limits::FILE_BYTES {
        return Err(
            origin.fault(None, format!("is larger than the limit of {} MiB; split it", limits::FILE_BYTES >> 20))
        );
    }
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    // The parser would take a NUL for the end of the file, and lose the rest.
    match text.find(|c| c == '\0' || malformed && c == char::REPLACEMENT_CHARACTER) {
        Some(at) => Err(origin.fault(text[..at].matches('\n').count() + 1, "is not UTF-8 text; save it as UTF-8")),
        None => Ok(text.into()),
    }
}
