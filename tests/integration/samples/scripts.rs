//! `setup.sh` and `remove.sh`, against a mock that keeps each object as a folder.

use std::{fs, path::Path, process::Command};

use outbox_tests::rigs::{PATIENCE, Process, Workdir};

use super::source::{Source, folder};

struct Host {
    files: Workdir,
    /// The CL command that fails, if any.
    failing: &'static str,
}

impl Host {
    fn with(objects: &[&str]) -> Self {
        let host = Self { files: Workdir::new("ibmi"), failing: "" };
        host.add(&[""]);
        host.add(objects);
        host
    }

    fn add(&self, objects: &[&str]) {
        for object in objects {
            fs::create_dir_all(self.files.path().join("QSYS.LIB").join(object)).unwrap();
        }
    }

    /// What the script printed, as an error if it failed.
    fn run(&self, script: &str, arguments: &[&str]) -> Result<String, String> {
        let mut command = Command::new("bash");
        command.args(["-c", &format!("{}\n. \"$0\"", include_str!("qshell.sh"))]);
        command.arg(folder().join(script)).args(arguments);
        command.env("HOST", self.files.path()).env("FAILING", self.failing);
        // A folder for each run, so that each has its own log.
        let logs = Workdir::new("script");
        let process = Process::spawn(&logs, script, &mut command);
        if process.wait_for_exit(PATIENCE).success() {
            Ok(process.log())
        } else {
            Err(process.log())
        }
    }

    fn objects(&self) -> Vec<String> {
        let mut objects = Vec::new();
        list(&self.files.path().join("QSYS.LIB"), "", &mut objects);
        objects.sort();
        objects
    }
}

fn list(folder: &Path, prefix: &str, objects: &mut Vec<String>) {
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let name = format!("{prefix}{}", entry.file_name().to_str().unwrap());
        list(&entry.path(), &format!("{name}/"), objects);
        objects.push(name);
    }
}

#[test]
fn setup_builds_every_sample_from_the_shipped_ddl_and_grants_the_least() {
    let host = Host::with(&[]);

    let log = host.run("setup.sh", &["shop", "kafka"]).unwrap();

    let objects = host.objects();
    for source in Source::all() {
        if let Some(file) = source.name.strip_prefix("orders/") {
            let program = file.split('.').next().unwrap().to_uppercase();
            assert!(objects.contains(&format!("SHOP.LIB/{program}.PGM")), "{program}");
        }
    }
    let sql = fs::read_to_string(host.files.path().join("sql")).unwrap();
    for file in ["outbox.sql", "state.sql", "inbox.sql"] {
        let shipped = Source::read(&format!("../outbox-sql/ddl/db2i/{file}")).text;
        assert!(sql.contains(&shipped.replace("ORDERLIB", "SHOP")), "{file}");
    }
    assert_eq!(
        sql.lines().filter(|line| line.starts_with("GRANT")).collect::<Vec<_>>(),
        [
            "GRANT SELECT, UPDATE ON SHOP.OUTBOXEVT TO KAFKA;",
            "GRANT SELECT, INSERT, UPDATE ON SHOP.OUTBOXLSE TO KAFKA;",
            "GRANT SELECT, INSERT, UPDATE ON SHOP.OUTBOXBAT TO KAFKA;",
            "GRANT SELECT, INSERT, UPDATE ON SHOP.OUTBOXDLQ TO KAFKA;",
            "GRANT SELECT ON SHOP.OUTBOXVER TO KAFKA;",
            "GRANT SELECT, INSERT ON SHOP.INBOXEVT TO KAFKA;",
            "GRANT SELECT, INSERT, UPDATE ON SHOP.INBOXOFF TO KAFKA;",
            "GRANT SELECT, INSERT, DELETE ON SHOP.INBOXSEEN TO KAFKA;",
            "GRANT SELECT, INSERT, UPDATE ON SHOP.INBOXDLQ TO KAFKA;",
            "GRANT SELECT ON SHOP.INBOXVER TO KAFKA;",
        ]
    );
    assert!(log.contains("GRTOBJAUT OBJ(QSYS/SHOP) OBJTYPE(*LIB) USER(KAFKA) AUT(*EXECUTE)"));
    assert!(log.find("CRTJRN JRN(SHOP/QSQJRN)").unwrap() < log.find("RUNSQLSTM").unwrap());
}

#[test]
fn removal_undoes_a_whole_setup_and_a_failed_one() {
    for failing in ["", "CRTJRN", "CRTSRVPGM", "GRTOBJAUT"] {
        let mut host = Host { failing, ..Host::with(&["PAYROLL.LIB"]) };
        match host.run("setup.sh", &["SHOP", "RELAY"]) {
            Ok(_) => assert_eq!(failing, ""),
            Err(log) => assert!(log.ends_with(&format!("CPF0001: {failing} failed\n")), "{log}"),
        }
        host.add(&["SHOP.LIB/OBXRCV0002.JRNRCV"]);
        for view in ["SYSCST", "SYSKEYCST", "SYSCSTCOL", "SYSCSTDEP", "SYSREFCST", "SYSCHKCST"] {
            host.add(&[&format!("SHOP.LIB/{view}.FILE")]);
        }
        host.failing = "";

        host.run("remove.sh", &["SHOP"]).unwrap();

        assert_eq!(host.objects(), ["PAYROLL.LIB"], "after {failing:?}");
    }
}

#[test]
fn removal_keeps_what_the_setup_did_not_create() {
    let host = Host::with(&["RELAY.USRPRF"]);
    host.run("setup.sh", &["SHOP", "RELAY"]).unwrap();
    host.add(&["SHOP.LIB/MINE.PGM", "SHOP.LIB/OUTBOXSRC.FILE/MINE.MBR"]);

    let log = host.run("remove.sh", &["SHOP"]).unwrap_err();

    assert!(log.contains("SHOP stays, because it holds more than OUTBOXSET:\nMINE.PGM"), "{log}");
    assert_eq!(
        host.objects(),
        [
            "RELAY.USRPRF",
            "SHOP.LIB",
            "SHOP.LIB/MINE.PGM",
            "SHOP.LIB/OUTBOXSET.FILE",
            "SHOP.LIB/OUTBOXSRC.FILE",
            "SHOP.LIB/OUTBOXSRC.FILE/MINE.MBR",
        ]
    );
}

#[test]
fn neither_script_touches_a_library_of_the_shops_own() {
    let objects = ["SHOP.LIB", "SHOP.LIB/ORDERS.FILE", "SHOP.LIB/OUTBOXEVT.FILE"];
    let host = Host::with(&objects);

    assert!(host.run("setup.sh", &["SHOP"]).unwrap_err().contains("SHOP exists"));
    assert!(host.run("remove.sh", &["SHOP"]).unwrap_err().contains("nothing was deleted"));

    assert_eq!(host.objects(), objects);
}

#[test]
fn a_name_that_is_not_a_plain_system_name_is_refused() {
    let host = Host::with(&[]);
    for name in ["", "ELEVENCHARS", "1SHOP", "SHOP*", "MY SHOP"] {
        let runs =
            [("setup.sh", &[name][..]), ("setup.sh", &["SHOP", name]), ("remove.sh", &[name])];
        for (script, arguments) in runs {
            let log = host.run(script, arguments).unwrap_err();
            assert!(log.contains(&format!("'{name}' must be a letter")), "{log}");
        }
    }
    assert!(host.run("setup.sh", &["SHOP", "public"]).unwrap_err().contains("every user"));
    assert_eq!(host.objects(), [""; 0]);
}
