//! What a registry says, or would say, to each schema of a folder.

use super::{Compatibility, Registered, published};
use crate::{Fault, Scope, pipeline::Pipeline, schema::compile::version_order};

/// How one schema stands to its subject.
#[allow(missing_docs)]
pub struct Standing {
    /// Its event type and version.
    pub schema: String,
    pub subject: String,
    /// None if it would follow another new schema, since a registry compares only with its own.
    pub compatibility: Option<Compatibility>,
}

impl Registered {
    /// Asks about each of the pipeline's schemas, as it would be published. With `registers`, those
    /// that the registry takes are registered, lowest version first.
    pub async fn standings(
        &self,
        pipeline: &Pipeline,
        registers: bool,
    ) -> Result<Vec<Standing>, Fault> {
        let Some(schemas) = &pipeline.schemas else { return Ok(Vec::new()) };
        let (mut names, compiled) = (schemas.texts(), schemas.view().loaded.compiled);
        names.sort_by_key(|(event_type, version, _)| (event_type.clone(), version_order(version)));
        let mut standings: Vec<Standing> = Vec::new();
        for (event_type, version, _) in names {
            let Some(topic) = pipeline.router.topic_for(&event_type) else { continue };
            let Ok(schema) = compiled.find(&event_type, &version) else { continue };
            let text = published::text(schema, &pipeline.protection.of_type(&event_type));
            let subject = self.subject(&topic, &event_type);
            let follows_a_new_one = standings.iter().any(|earlier| {
                let is_taken = matches!(
                    earlier.compatibility,
                    None | Some(Compatibility::NewSubject | Compatibility::Compatible)
                );
                earlier.subject == subject && is_taken
            });
            let compatibility = match self.client.compatibility(&subject, &text).await? {
                settled @ (Compatibility::Registered | Compatibility::Incompatible(_)) => {
                    Some(settled)
                }
                _ if registers => Some(match self.client.register(&subject, &[], &text).await {
                    Ok(_) => Compatibility::Registered,
                    Err(fault) if fault.scope() == Scope::Row => {
                        Compatibility::Incompatible(fault.cause().into())
                    }
                    Err(fault) => return Err(fault),
                }),
                _ if follows_a_new_one && self.client.checks_compatibility(&subject).await => None,
                open => Some(open),
            };
            standings.push(Standing {
                schema: format!("{event_type} {version}"),
                subject,
                compatibility,
            });
        }
        Ok(standings)
    }
}
