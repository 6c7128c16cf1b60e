//! Turns the keys that shape records into the library's types.

use outbox_relay::{Fault, Keyring, Outbox, Protect, SchemaRegistry, Traceparent};

use super::{
    assemble::Set,
    sections::{Action, Config, OutboxSection, ProtectSection, TraceSection},
    values::FilePath,
    wrong,
};

impl Config {
    /// With the keys that are wanted, so that a process need not hold any other.
    pub fn keyring(&self, is_wanted: impl Fn(&str) -> bool) -> Result<Keyring, Fault> {
        let mut files = self.key_files.iter().filter(|(kid, _)| is_wanted(kid));
        files.try_fold(Keyring::new(), |keys, (kid, file)| {
            keys.key_file(kid, file.starting_at(&self.folder))
        })
    }

    /// Adds the stages that need files of their own.
    pub(super) fn with_stages(
        &self,
        outbox: Outbox,
        section: &OutboxSection,
    ) -> Result<Outbox, Fault> {
        if section.traceparent.as_ref().is_some_and(|it| it.column.is_some() == it.field.is_some())
        {
            return Err(wrong("traceparent needs one source", "give it a column or a field"));
        }
        let is_used =
            |kid: &str| section.protect.iter().any(|rule| rule.key.as_deref() == Some(kid));
        let outbox = outbox.keyring(self.keyring(is_used)?);
        let outbox = section
            .protect
            .iter()
            .try_fold(outbox, |outbox, rule| rule.protect().map(|it| outbox.protect(it)))?;
        Ok(match section.subjects {
            Some(subjects) => outbox.schema_registry(self.schema_registry()?, subjects),
            None if self.schema_registry.is_some()
                && self.outboxes.iter().all(|it| it.subjects.is_none()) =>
            {
                let remedy = "set subjects to \"topic\", \"event-type\" or \"topic-event-type\"";
                return Err(wrong("there is a [schema_registry], but no outbox uses it", remedy));
            }
            None => outbox,
        })
    }

    fn schema_registry(&self) -> Result<SchemaRegistry, Fault> {
        let unset = || {
            wrong("subjects is set, but there is no registry", "set url under [schema_registry]")
        };
        let section = self.schema_registry.as_ref().ok_or_else(unset)?;
        let path = |file: &Option<FilePath>| file.as_ref().map(|it| it.starting_at(&self.folder));
        let password =
            self.secret("schema_registry.password", &section.password, &section.password_file)?;
        let token = self.secret("schema_registry.token", &section.token, &section.token_file)?;
        let registry =
            SchemaRegistry::new(&section.url).set(path(&section.ca_file), SchemaRegistry::ca_file);
        let registry = match (path(&section.certificate_file), path(&section.key_file)) {
            (Some(certificate), Some(key)) => registry.client_certificate(certificate, key),
            (None, None) => registry,
            _ => {
                return Err(wrong(
                    "the schema registry has half a client certificate",
                    "set certificate_file and key_file",
                ));
            }
        };
        match (&section.user, password, token) {
            (Some(user), Some(password), None) => Ok(registry.basic_auth(user, password)),
            (None, None, token) => Ok(registry.set(token, SchemaRegistry::token)),
            _ => Err(wrong(
                "the schema registry's sign-on is unclear",
                "set a user and a password, or else a token",
            )),
        }
    }
}

impl OutboxSection {
    pub(super) fn with_record_shape(&self, outbox: Outbox) -> Outbox {
        let headers = &self.headers;
        let outbox = outbox
            .set(self.key, Outbox::key)
            .set(self.format, Outbox::format)
            .set(self.source.as_ref(), Outbox::source)
            .set(self.traceparent.as_ref().and_then(TraceSection::source), Outbox::traceparent);
        let outbox =
            headers.rename.iter().fold(outbox, |it, (from, to)| it.rename_header(from, to));
        let outbox = headers
            .constant
            .iter()
            .fold(outbox, |it, (name, value)| it.constant_header(name, value));
        headers.columns.iter().fold(outbox, |it, (name, column)| it.column_header(name, column))
    }
}

impl TraceSection {
    fn source(&self) -> Option<Traceparent> {
        self.column.clone().map(Traceparent::Column).or(self.field.clone().map(Traceparent::Field))
    }
}

impl ProtectSection {
    fn protect(&self) -> Result<Protect, Fault> {
        let path = &self.path;
        let unfit = |remedy| wrong(format!("the protection of {path} is not valid"), remedy);
        let protect = match (self.action, self.keep, &self.key) {
            (Action::Remove, None, None) => Protect::remove(path),
            (Action::Mask, keep, None) => Protect::mask(path, keep.unwrap_or(0)),
            (Action::Hash, None, Some(kid)) => Protect::hash(path, kid),
            (Action::Encrypt, None, Some(kid)) => Protect::encrypt(path, kid),
            _ => {
                return Err(unfit(
                    "only mask takes keep; hash and encrypt need key, a name from [key_files]",
                ));
            }
        };
        let protect = self.absent_in.iter().fold(protect, Protect::absent_in);
        match self.event_types.as_deref() {
            Some([]) => Err(unfit("name its event_types, or leave the key out for all")),
            types => Ok(types.unwrap_or_default().iter().fold(protect, Protect::event_type)),
        }
    }
}
