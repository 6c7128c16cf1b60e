use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read},
    path::PathBuf,
};

use clap::Args;
use encoding_rs_io::DecodeReaderBytesBuilder;
use outbox_core::protect::is_key_text;
use outbox_relay::{Fault, Keyring, Scope};
use serde::Deserialize;
use serde_json::{Deserializer, value::RawValue};

use super::Cli;
use crate::output::print_json_text;

/// Print payloads with their encrypted fields as they were
#[derive(Args)]
#[command(after_help = "Examples:
  outbox-relay decrypt payload.json
  kcat -C -b kafka-1:9092 -t orders.events -e | outbox-relay decrypt --key-file 2026-07=july.key")]
pub struct Decrypt {
    /// JSON values, one after another [default: standard input]
    file: Option<PathBuf>,

    /// A key's name and file; repeat it for several. With it, no configuration is read
    #[arg(long, value_name = "KID=FILE")]
    key_file: Vec<String>,
}

impl Decrypt {
    pub fn execute(&self, cli: &Cli) -> Result<(), Fault> {
        let keys = self.keyring(cli)?;
        let input: Box<dyn Read> = match &self.file {
            None => Box::new(io::stdin()),
            Some(path) => Box::new(File::open(path).map_err(|error| {
                let path = path.to_string_lossy();
                let name = if is_key_text(&path) { "the file of values" } else { &path };
                let cause = format!("{name} can't be read: {error}");
                Fault::new(Scope::Configuration, cause, "check the path and its permissions")
            })?),
        };
        let mut text = BufReader::new(DecodeReaderBytesBuilder::new().strip_bom(true).build(input));
        for number in 1.. {
            let payload = next_value(&mut text).map_err(|error| {
                let cause = format!("value {number} is not JSON: {error}");
                Fault::new(Scope::Row, cause, "give the records' values, one after another")
            })?;
            let Some(payload) = payload else { break };
            let plain = keys
                .decrypt(payload.get().as_bytes())
                .map_err(|it| it.context(format_args!("value {number}")))?;
            print_json_text(&String::from_utf8_lossy(&plain))?;
        }
        Ok(())
    }

    fn keyring(&self, cli: &Cli) -> Result<Keyring, Fault> {
        if self.key_file.is_empty() {
            return cli.configure()?.keyring(|_| true);
        }
        // The argument is not quoted, since it may be the key itself.
        self.key_file.iter().try_fold(Keyring::new(), |keys, key| match key.split_once('=') {
            Some((kid, file)) if file.contains(|c| c != '=') => {
                keys.key_file(kid.trim(), file.trim())
            }
            _ => Err(Fault::new(Scope::Configuration, "--key-file is not valid", "write KID=FILE")),
        })
    }
}

/// It passes over a schema registry's framing, which starts with a zero byte.
fn next_value(text: &mut impl BufRead) -> io::Result<Option<Box<RawValue>>> {
    loop {
        match text.fill_buf()?.first() {
            None => return Ok(None),
            Some(0) => text.read_exact(&mut [0; 5])?,
            Some(byte) if byte.is_ascii_whitespace() => text.consume(1),
            Some(_) => return Ok(Some(Box::deserialize(&mut Deserializer::from_reader(text))?)),
        }
    }
}
