//! Runs Helm, kubectl, promtool and the like. A missing one fails the test.

use std::env;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use outbox_tests::rigs::{PATIENCE, Workdir, cache_directory};
use outbox_tests::sidecar::Finished;

/// A path in the repository.
pub fn source(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap().join(path)
}

pub fn read_source(path: &str) -> String {
    std::fs::read_to_string(source(path)).unwrap()
}

/// Cargo's folder for this profile, such as `target/debug`.
pub fn build_folder() -> PathBuf {
    env::current_exe().unwrap().ancestors().nth(2).unwrap().to_owned()
}

/// A program without the user's variables or home folder, so that it finds no cluster of theirs.
pub fn isolated(program: &str) -> Command {
    static HOME: LazyLock<Workdir> = LazyLock::new(|| Workdir::new("home"));
    let installed = cache_directory().join("kubernetes/bin");
    let path = env::var_os("PATH").unwrap_or_default();
    let path = env::join_paths([installed].into_iter().chain(env::split_paths(&path))).unwrap();
    let mut command = Command::new(program);
    command.env_clear().env("PATH", path).env("HOME", HOME.path());
    command
}

/// Like [`isolated`], for a program that should end soon.
pub fn tool(program: &str) -> Command {
    let mut command = isolated("timeout");
    command.arg(PATIENCE.as_secs().to_string()).arg(program);
    command
}

pub trait Run {
    fn feed(&mut self, input: &str) -> Finished;

    /// Returns what it printed.
    #[track_caller]
    fn succeed_with(&mut self, input: &str) -> String {
        let finished = self.feed(input);
        assert_eq!(finished.code, Some(0), "{}{}", finished.stdout, finished.stderr);
        finished.stdout
    }

    #[track_caller]
    fn succeed(&mut self) -> String {
        self.succeed_with("")
    }

    /// It must fail, and say `cause`.
    #[track_caller]
    fn refuse(&mut self, input: &str, cause: &str) {
        let Finished { code, stdout, stderr } = self.feed(input);
        let output = stdout + &stderr;
        assert!(code != Some(0) && output.contains(cause), "not refused for {cause:?}: {output}");
    }
}

impl Run for Command {
    fn feed(&mut self, input: &str) -> Finished {
        let piped = self.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = piped.spawn().unwrap();
        // A program that ends without reading explains itself better than the broken pipe does.
        let _ = child.stdin.take().unwrap().write_all(input.as_bytes());
        let output = child.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        let (stdout, stderr) = (text(&output.stdout), text(&output.stderr));
        Finished { code: output.status.code(), stdout, stderr }
    }
}
