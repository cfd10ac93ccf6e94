//! `rigctl open`: a Rig record from flags.

use std::path::PathBuf;
use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use http::StatusCode;
use rigs_client::Query;
use rigs_crds::{Engine, IdleTimeout, Kind, Phase, Resources, Rig, RigSpec, Size, Span, Surface, Worktree};
use serde_json::{Value, json};

use crate::network::allow;
use crate::records::wait::{self, Goal};
use crate::session::{Global, Session};
use crate::terminal;

#[derive(Args)]
pub struct Open {
    /// terminal, browser, computer, android or ios
    surface: Surface,
    #[command(flatten)]
    wishes: Wishes,
    /// A browser's engine: chromium, firefox or webkit
    #[arg(long)]
    engine: Option<Engine>,
    /// An Android serial or AVD, or an iOS device type
    #[arg(long)]
    device: Option<String>,
    /// Set a variable for every command; the whole workspace can read it
    #[arg(short, long, value_name = "K=V", value_parser = pair)]
    env: Vec<(String, String)>,
}

/// The flags that `open` and `run` share.
#[derive(Args)]
pub struct Wishes {
    /// The rig's name [default: a new one]
    #[arg(long)]
    name: Option<String>,
    /// A RigImage, or an image in a registry such as ubuntu:24.04
    #[arg(long, value_name = "RIGIMAGE|OCI_REF")]
    image: Option<String>,
    /// Start from this RigSnapshot
    #[arg(long, value_name = "SNAPSHOT")]
    from_snapshot: Option<String>,
    /// A folder to copy in, with its history and without its secrets; commands start there
    #[arg(long, value_name = "DIR")]
    worktree: Option<PathBuf>,
    /// Let it connect to this host; without a port, on 80 and 443
    #[arg(long, value_name = "HOST[:PORT]")]
    pub allow: Vec<allow::Target>,
    /// Put a label on the record
    #[arg(short, long, value_name = "K=V", value_parser = pair)]
    label: Vec<(String, String)>,
    /// The conversation that it ends with; without --name, `open` reuses that conversation's rig
    #[arg(long)]
    conversation: Option<String>,
    /// Such as 1Gi
    #[arg(long, value_name = "SIZE")]
    memory: Option<Size>,
    /// How many virtual CPUs
    #[arg(long, value_name = "N")]
    cpus: Option<u32>,
    /// Such as 50Gi; only what is used takes space
    #[arg(long, value_name = "SIZE")]
    disk: Option<Size>,
    /// Close it this long after it was opened, whatever it is doing
    #[arg(long, value_name = "DURATION")]
    ttl: Option<Span>,
    /// Park it when unused for this long, and close it after twice that; or `never`
    #[arg(long, value_name = "DURATION")]
    idle_timeout: Option<IdleTimeout>,
}

fn pair(text: &str) -> Result<(String, String), String> {
    let Variable { name, value } = text.parse()?;
    Ok((name, value.ok_or("it needs a value, as in NAME=value")?))
}

#[derive(Clone)]
pub struct Variable {
    pub name: String,
    /// `None` stands for the value that it has here.
    pub value: Option<String>,
}

impl FromStr for Variable {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, value) = text.split_once('=').map_or((text, None), |(name, value)| (name, Some(value.to_owned())));
        if name.is_empty() {
            Err("it needs a name, as in NAME=value".to_owned())
        } else {
            Ok(Self { name: name.to_owned(), value })
        }
    }
}

impl Variable {
    pub fn resolve(&self) -> Result<(String, String)> {
        let Self { name, value } = self;
        let from_here =
            || std::env::var(name).with_context(|| format!("--env {name}: export it, or write {name}=value"));
        Ok((name.clone(), value.clone().map_or_else(from_here, Ok)?))
    }
}

impl Wishes {
    pub async fn record(self, session: &Session, surface: Surface) -> Result<Rig> {
        let image = super::image::named(session, self.image, surface).await?;
        let resources = Resources { memory: self.memory, cpus: self.cpus, disk: self.disk };
        let worktree = self.worktree.as_deref().map(super::worktree::absolute).transpose()?;
        let spec = RigSpec {
            surface,
            image,
            from_snapshot: self.from_snapshot,
            worktree: worktree.map(|path| Worktree { path }),
            conversation: self.conversation,
            resources: Some(resources).filter(|given| *given != Resources::default()),
            ttl: self.ttl,
            idle_timeout: self.idle_timeout,
            ..RigSpec::default()
        };
        let mut rig = Rig::new("", spec);
        rig.metadata.generate_name = self.name.is_none().then(|| format!("{surface}-"));
        rig.metadata.name = self.name;
        rig.metadata.labels = Some(self.label.into_iter().collect());
        Ok(rig)
    }
}

impl Open {
    pub async fn run(self, global: &Global) -> Result<()> {
        let allowed = self.wishes.allow.clone();
        let session = global.connect().await?;
        let mut rig = self.wishes.record(&session, self.surface).await?;
        (rig.spec.engine, rig.spec.device, rig.spec.env) = (self.engine, self.device, self.env.into_iter().collect());
        let reuses = rig.metadata.name.is_none() && rig.spec.conversation.is_some() && rig.spec.from_snapshot.is_none();
        let name = if reuses { reuse(&session, rig).await? } else { open(&session, rig).await? };
        allow::grant(&session, &name, &allowed)
            .await
            .with_context(|| format!("rig/{name} is open, without --allow"))?;
        terminal::print(format_args!("{name}\n"))
    }
}

/// Creates the rig, and returns its name once it is ready.
pub async fn open(session: &Session, rig: Rig) -> Result<String> {
    if let Some(snapshot) = &rig.spec.from_snapshot {
        session.get::<Value>(Kind::of::<rigs_crds::RigSnapshot>(), snapshot).await?;
    }
    match create(session, &rig).await? {
        Ok(created) => until_ready(session, &created).await,
        Err(name) => bail!("the rig {name} is already open; use it, close it, or choose another --name"),
    }
}

/// The inner error is the name, if a live rig has it. A closed or failed record gives way.
pub async fn create(session: &Session, rig: &Rig) -> Result<Result<Rig, String>> {
    let (kind, name) = (Kind::of::<Rig>(), rig.metadata.name.clone().unwrap_or_default());
    let rigs = session.records(kind);
    loop {
        match rigs.create(rig).await {
            Err(error) if error.status() == Some(StatusCode::CONFLICT) => {}
            created => return Ok(Ok(created?)),
        }
        let Some(old) = rigs.find::<Value>(&name).await? else { continue };
        let Some(phase) = rigs_manifest::phase_of(&old).filter(|phase| phase.is_final() || *phase == Phase::Closing)
        else {
            return Ok(Err(name));
        };
        terminal::note(format_args!("replacing the record of the {phase} rig {name}"));
        // An error here means that somebody else has replaced it first.
        if let Ok(Some(held)) = rigs.delete(&name, old["metadata"]["uid"].as_str()).await {
            wait::until(&session.client, kind, held, Goal::Deleted, None).await?;
        }
    }
}

pub async fn until_ready(session: &Session, rig: &Rig) -> Result<String> {
    let ready = wait::until_phase(&session.client, rig, Phase::Ready).await?;
    let name = ready.metadata.name.unwrap_or_default();
    // A script that calls `rigctl run` is not told the same about its host each time.
    let is_quiet = rig.metadata.annotations.as_ref().is_some_and(|it| it.contains_key(rigs_crds::TETHER_ANNOTATION))
        && !console::user_attended_stderr();
    let status = ready.status.unwrap_or_default();
    status
        .conditions
        .iter()
        .filter(|it| it.type_ == rigs_crds::DEFAULT_IMAGE_CONDITION)
        .for_each(|it| terminal::note(&it.message));
    if let Some(worktree) = status.worktree.filter(|_| rig.spec.from_snapshot.is_none()) {
        terminal::note(format_args!("rig/{name}: {}", worktree.summary));
    }
    if !rig.spec.surface.is_vm() {
        terminal::note(format_args!("rig/{name} is not isolated: it reaches all that this host does, with no gate"));
    }
    if status.emulated && !is_quiet {
        terminal::note(format_args!("rig/{name} is emulated: slower, and not a security boundary"));
    }
    Ok(name)
}

/// The new rig's name follows from the conversation, so two commands at once still get one rig.
async fn reuse(session: &Session, mut wanted: Rig) -> Result<String> {
    wanted.metadata.name = Some(rigs_controllers::name_in_conversation(&wanted.spec, 1));
    let existing = async || {
        let rigs: Vec<Rig> = session.records(Kind::of::<Rig>()).items(&Query::default()).await?;
        anyhow::Ok(rigs_controllers::reusable(&rigs, &wanted.spec).cloned())
    };
    let rig = match existing().await? {
        Some(rig) => check_reuse(rig, &wanted)?,
        None => match create(session, &wanted).await? {
            Ok(created) => created,
            Err(name) => {
                let rig = existing().await?.with_context(|| format!("the rig {name} is in the way; pass --name"))?;
                check_reuse(rig, &wanted)?
            }
        },
    };
    match rig.status.as_ref().map(|status| status.phase) {
        Some(Phase::Parked | Phase::Hibernated) => Ok(rig.metadata.name.unwrap_or_default()),
        _ => until_ready(session, &rig).await,
    }
}

/// A flag that the rig does not have would be lost without a word.
fn check_reuse(rig: Rig, wanted: &Rig) -> Result<Rig> {
    // The engine and the device are what it was chosen by, and its TTL may have been extended since.
    let flags = |rig: &Rig| {
        let spec = RigSpec { engine: None, device: None, ttl: None, ..rig.spec.clone() };
        json!({"spec": spec, "labels": rig.metadata.labels})
    };
    let (name, way_out) =
        (rig.metadata.name.as_deref().unwrap_or_default(), "leave them out, or pass --name for another");
    ensure!(
        includes(&flags(&rig), &flags(wanted)),
        "the conversation's rig {name} was opened with other flags; {way_out}"
    );
    Ok(rig)
}

fn includes(whole: &Value, part: &Value) -> bool {
    match part {
        Value::Object(fields) => fields.iter().all(|(name, value)| includes(&whole[name], value)),
        _ => part.is_null() || part == whole,
    }
}
