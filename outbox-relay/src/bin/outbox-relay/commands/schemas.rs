use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};
use outbox_core::{
    pipeline::Pipeline,
    schema::{Compatibility, SchemaStanding},
    text_file,
};
use outbox_relay::{Event, Fault, Outbox, Position, Scope};
use serde::Serialize;
use serde_json::{Value, json};

use super::{Cli, shared::Choice};
use crate::output::{count, table};

/// Check the schemas, and sample payloads against them
#[derive(Args)]
pub struct Schemas {
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    Check(Check),
}

/// Compile the schemas, check sample payloads, and ask a schema registry about new versions
#[derive(Args)]
#[command(after_help = "Examples:
  outbox-relay schemas check
  outbox-relay schemas check --schemas schemas samples/*.json
  outbox-relay schemas check --event-type OrderCreated order.json")]
struct Check {
    /// Files of one payload each
    #[arg(value_name = "PAYLOAD")]
    payloads: Vec<PathBuf>,

    /// The folder of schemas. With it, no configuration is read
    #[arg(long, value_name = "FOLDER", conflicts_with = "outbox")]
    schemas: Option<PathBuf>,

    /// The payloads' EVENT_TYPE [default: each payload's eventType]
    #[arg(long, value_name = "TYPE")]
    event_type: Option<String>,

    /// Register the schemas that the registry takes, lowest version first
    #[arg(long, conflicts_with = "schemas")]
    register: bool,

    #[command(flatten)]
    choice: Choice,
}

#[derive(Serialize)]
struct Verdict {
    file: String,
    /// The reason of its dead letter, or `waits`. Null for a payload that passes.
    reason: Option<&'static str>,
    detail: Option<String>,
}

/// What a registry says of one schema.
#[derive(Serialize)]
struct Standing {
    schema: String,
    subject: String,
    result: &'static str,
    detail: Option<String>,
}

const INCOMPATIBLE: &str = "incompatible";
const NOT_COMPARED: &str = "not-compared";

impl Schemas {
    pub async fn execute(&self, cli: &Cli) -> Result<(), Fault> {
        let Action::Check(check) = &self.action;
        let (mut pipelines, mut standings, mut verdicts) =
            (check.compile(cli)?, Vec::new(), Vec::new());
        for pipeline in &pipelines {
            if let Some(gap) = pipeline.protection_gaps().await?.into_iter().next() {
                return Err(gap);
            }
            if let Some(registry) = &pipeline.registry {
                let asked = registry.standings(pipeline, check.register).await?;
                standings.extend(asked.into_iter().map(Standing::from));
            }
        }
        let pipeline = pipelines.swap_remove(0).read_only();
        for path in &check.payloads {
            verdicts.push(check.judge(path, &pipeline).await?);
        }
        check.choice.show(&json!({ "payloads": verdicts, "registry": standings }), || {
            render(&standings, &verdicts)
        })?;
        let failed = verdicts.iter().filter(|verdict| verdict.reason.is_some()).count() as u64;
        let with = |result| standings.iter().filter(|it| it.result == result).count() as u64;
        let (cause, remedy) = match (with(INCOMPATIBLE), failed, with(NOT_COMPARED)) {
            (0, 0, 0) => return Ok(()),
            (0, 0, unknown) => (
                format!("the registry may yet refuse {}", count(unknown, "schema")),
                "add --register, which registers them in order and reports each refusal",
            ),
            (0, ..) => (
                format!("{} would not be published", count(failed, "payload")),
                "correct the payload, or add or change its schema",
            ),
            (refused, ..) => (
                format!("the registry would refuse {}", count(refused, "schema")),
                "make them compatible, or give them a new event type",
            ),
        };
        Err(Fault::new(Scope::Row, cause, remedy))
    }
}

impl From<SchemaStanding> for Standing {
    fn from(SchemaStanding { schema, subject, compatibility }: SchemaStanding) -> Self {
        let (result, detail) = match compatibility {
            Some(Compatibility::Registered) => ("registered", None),
            Some(Compatibility::NewSubject) => ("new-subject", None),
            Some(Compatibility::Compatible) => ("compatible", None),
            Some(Compatibility::Incompatible(why)) => (INCOMPATIBLE, Some(why)),
            None => (NOT_COMPARED, Some("it follows a schema that is not registered yet".into())),
        };
        Self { schema, subject, result, detail }
    }
}

fn render(standings: &[Standing], verdicts: &[Verdict]) -> String {
    let schemas = standings.iter().map(|Standing { schema, subject, result, detail }| {
        [schema.clone(), subject.clone(), (*result).into(), detail.clone().unwrap_or_default()]
    });
    let payloads = verdicts.iter().map(|Verdict { file, reason, detail }| {
        [file.clone(), reason.unwrap_or("ok").into(), detail.clone().unwrap_or_default()]
    });
    let schemas =
        (!standings.is_empty()).then(|| table(["Schema", "Subject", "Result", "Detail"], schemas));
    let payloads = (!verdicts.is_empty()).then(|| table(["Payload", "Result", "Detail"], payloads));
    schemas
        .into_iter()
        .chain(payloads)
        .reduce(|a, b| a + "\n\n" + &b)
        .unwrap_or("The schemas compile.".into())
}

impl Check {
    /// With payloads there is exactly one.
    fn compile(&self, cli: &Cli) -> Result<Vec<Pipeline>, Fault> {
        if let Some(folder) = &self.schemas {
            let outbox = Outbox::new("samples").topic("events").dead_letter_topic("dead-letters");
            return Ok(vec![outbox.schemas(folder).pipeline()?]);
        }
        let (config, name) = (cli.configure()?, self.choice.outbox.as_deref());
        let sections = match self.payloads[..] {
            [] => config.chosen_outboxes(name)?,
            _ => vec![config.chosen_outbox(name)?],
        };
        let pipelines =
            sections.into_iter().map(|it| config.pipeline(it)).collect::<Result<Vec<_>, _>>()?;
        if pipelines
            .iter()
            .all(|it| it.schemas.is_none() && (it.registry.is_none() || self.payloads.is_empty()))
        {
            let remedy = "set the outbox's schemas, or name a folder with --schemas";
            return Err(Fault::new(Scope::Configuration, "there are no schemas to check", remedy));
        }
        Ok(pipelines)
    }

    async fn judge(&self, path: &Path, pipeline: &Pipeline) -> Result<Verdict, Fault> {
        let text = text_file::read(path)?;
        // What is not JSON is for the pipeline to refuse, in the relay's own words.
        let json = serde_json::from_str::<Value>(&text).ok();
        let field = |name| json.as_ref().and_then(|json| json.get(name)?.as_str());
        let event_type = self.event_type.as_deref().or(field("eventType"));
        if event_type.is_none() && json.is_some() {
            let cause = format!("{} has no eventType", path.display());
            return Err(Fault::new(Scope::Configuration, cause, "name its type with --event-type"));
        }
        let event_id = field("eventId").filter(|id| !id.trim().is_empty()).unwrap_or("sample");
        let (position, event_type) = (Position::from_row_id(1), event_type.unwrap_or_default());
        let event = Event::new(position, event_id, event_type, "sample", text.as_str());
        let prepared = pipeline.prepare(vec![event]).await.remove(0);
        let (reason, detail) = match (prepared.record.rejection(), prepared.wait) {
            (Some(why), _) => Some((why.reason().as_str(), why.detail().to_owned())),
            (None, wait) => wait.map(|fault| ("waits", fault.cause().to_owned())),
        }
        .unzip();
        Ok(Verdict { file: path.display().to_string(), reason, detail })
    }
}
