//! The rigs' Java parts: built or fetched once into the cache, and run.

use std::env;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::cache::{DOWNLOAD_TIMEOUT, build_once, sources_of};
use super::{PATIENCE, Process, Workdir, programs};

const JDK_PACKAGE: &str = "default-jdk-headless (Java 17 or later)";

/// Starts fast, and shares two cores.
pub(super) const FOR_TESTS: &[&str] = &["-Xmx768m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"];
pub(super) const FOR_LOAD: &[&str] = &["-Xms256m", "-Xmx2g", "-XX:+UseParallelGC"];

pub(super) fn java(class_path: &[PathBuf], tuning: &[&str]) -> Command {
    let mut command = Command::new(programs::find("java", &[], JDK_PACKAGE));
    command.args(tuning).arg("-Dorg.slf4j.simpleLogger.defaultLogLevel=warn");
    // A killed JVM would leave its statistics file and Kafka's compression libraries behind.
    command.args(["-XX:-UsePerfData", "-Djava.io.tmpdir=."]);
    command.args(["-Djava.net.preferIPv4Stack=true", "-Dfile.encoding=UTF-8"]);
    command.arg("-cp").arg(env::join_paths(class_path).unwrap());
    command
}

/// Compiles the sources in `tests/rigs/<rig>/`, and returns the folder of classes.
pub(super) fn compile(rig: &str, class_path: &[PathBuf]) -> PathBuf {
    let mut sources: Vec<PathBuf> = fs::read_dir(sources_of(rig))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.extension().is_some_and(|extension| extension == "java"))
        .collect();
    sources.sort();
    build_once(&format!("{rig}-classes"), &sources, |output| {
        let mut javac = Command::new(programs::find("javac", &[], JDK_PACKAGE));
        javac.args(["--release", "17", "-encoding", "UTF-8", "-Xlint:all", "-Werror"]);
        javac.arg("-cp").arg(env::join_paths(class_path).unwrap());
        javac.arg("-d").arg(output).args(&sources);
        Process::run(&Workdir::new("javac"), "javac", &mut javac, PATIENCE);
    })
}

/// Fetches what `tests/rigs/<rig>/pom.xml` depends on, and returns the folder of jars.
pub(super) fn fetch_jars(rig: &str) -> PathBuf {
    let pom = sources_of(rig).join("pom.xml");
    build_once(&format!("{rig}-jars"), std::slice::from_ref(&pom), |output| {
        maven(&pom, &["dependency:copy-dependencies", "-DincludeScope=runtime"], output);
    })
}

pub(super) fn maven(pom: &Path, arguments: &[&str], output: &Path) {
    let mut maven = Command::new(programs::find("mvn", &[], "maven"));
    maven.args(["--batch-mode", "--quiet", "--file"]).arg(pom).args(arguments);
    maven.arg(format!("-DoutputDirectory={}", output.display()));
    Process::run(&Workdir::new("maven"), "maven", &mut maven, DOWNLOAD_TIMEOUT);
}
