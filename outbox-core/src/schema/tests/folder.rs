use std::{
    fs::{self, File},
    time::{Duration, SystemTime},
};

use super::{Fate::*, *};

const FILES: [(&str, &str); 3] = [
    ("A/1.json", r#"{"$ref":"../common.json"}"#),
    ("B.1.json", r#"{"type":"string"}"#),
    ("common.json", r#"{"type":"integer"}"#),
];

fn fault(schemas: &Schemas) -> String {
    let fault = schemas.no_older_than(Duration::ZERO).fault;
    fault.map(|it| it.cause().to_owned()).unwrap_or_default()
}

fn remove(folder: &TempDir, name: &str) {
    let path = folder.path().join(name);
    fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path)).unwrap();
}

#[test]
fn loaded_schemas_outlast_any_damage_which_shows_until_it_is_mended() {
    type Damage = fn(&TempDir);
    let damages: [(Damage, &str); 7] = [
        (|it| remove(it, "A"), "A/1.json has vanished"),
        (|it| remove(it, "common.json"), "common.json has vanished"),
        (|it| FILES.iter().for_each(|(name, _)| remove(it, name)), "(and 2 more) has vanished"),
        (|it| remove(it, ""), "can't be read"),
        (|it| write(it, "A/1.json", ""), "A/1.json: this is not JSON"),
        (|it| write(it, "common.json", r#"{"type":"#), "common.json: this is not JSON"),
        (|it| write(it, "C.1.json", r#"{"type":5}"#), "C.1.json: this is not a valid"),
    ];
    for (damage, cause) in damages {
        let (folder, schemas) = load(&FILES);
        damage(&folder);
        for _scan in 0..2 {
            assert!(fault(&schemas).contains(cause), "{cause}: {}", fault(&schemas));
        }
        let fates = [("A", "1"), ("B", r#""b""#), ("C", "1")];
        let fates = fates.map(|(kind, payload)| fate(&schemas, kind, payload));
        assert_eq!(fates, [Passes, Passes, Waits], "{cause}");

        FILES.iter().for_each(|(name, text)| write(&folder, name, text));
        write(&folder, "C.1.json", "{}");
        assert_eq!((fault(&schemas), fate(&schemas, "C", "1")), (String::new(), Passes));
    }
}

#[test]
fn schema_whose_file_is_gone_still_judges_and_other_files_still_load() {
    let (folder, schemas) = load(&FILES);
    remove(&folder, "A");
    write(&folder, "C.1.json", "{}");
    assert_eq!(fate(&schemas, "C", "1"), Passes);
    assert_eq!(fate(&schemas, "A", "1.5"), Dead(Reason::SchemaViolation));
}

#[test]
fn row_waits_for_an_edit_that_a_broken_file_holds_up() {
    let (folder, schemas) = load(&FILES);
    write(&folder, "C.1.json", "{");
    assert_eq!(fate(&schemas, "B", "1"), Dead(Reason::SchemaViolation));
    write(&folder, "B.1.json", "true");
    assert_eq!(fate(&schemas, "B", "1"), Waits);
    remove(&folder, "C.1.json");
    assert_eq!(fate(&schemas, "B", "1"), Passes);
}

#[test]
fn moving_a_schema_and_dropping_an_unused_file_are_no_faults() {
    let (folder, schemas) = load(&FILES);
    remove(&folder, "A");
    remove(&folder, "common.json");
    write(&folder, "A.1.json", r#"{"type":"null"}"#);
    assert_eq!((fault(&schemas), fate(&schemas, "A", "null")), (String::new(), Passes));
}

#[test]
fn row_without_a_schema_waits_while_a_copy_may_be_under_way() {
    let (folder, schemas) = load(&FILES);
    assert_eq!(fate(&schemas, "D", "1"), Dead(Reason::UnknownEventType));
    write(&folder, "C.1.json", "{}");
    assert_eq!(fate(&schemas, "D", "1"), Waits);
}

#[test]
fn start_soon_after_a_removal_waits_for_the_file_and_a_later_one_retires_it() {
    let (folder, _) = load(&FILES);
    let backdate = |name: &str, seconds| {
        let time = SystemTime::now() - Duration::from_secs(seconds);
        File::open(folder.path().join(name)).unwrap().set_modified(time).unwrap();
    };
    ["B.1.json", "common.json"].into_iter().for_each(|name| backdate(name, 3_600));
    remove(&folder, "A");
    let fate_after_a_start = || fate(&Schemas::load(folder.path()).unwrap(), "A", "1");
    assert_eq!(fate_after_a_start(), Waits);
    backdate("", 61);
    assert_eq!(fate_after_a_start(), Dead(Reason::UnknownEventType));
}

#[cfg(unix)]
#[test]
fn each_step_of_a_config_map_swap_keeps_the_schemas() {
    let folder = TempDir::new().unwrap();
    let path = |name: &str| folder.path().join(name);
    let link = |target: &str, name| std::os::unix::fs::symlink(target, path(name)).unwrap();
    for name in ["..old/A.1.json", "..old/B.1.json", "..new/A.1.json", "..new/C.1.json"] {
        write(&folder, name, "{}");
    }
    link("..old", "..data");
    link("..data/A.1.json", "A.1.json");
    link("..data/B.1.json", "B.1.json");
    let schemas = Schemas::load(folder.path()).unwrap();
    let fates = || ["C", "A", "B"].map(|kind| fate(&schemas, kind, "1"));

    link("..new", "..next");
    fs::rename(path("..next"), path("..data")).unwrap();
    assert_eq!(fates(), [Waits, Passes, Passes]);
    remove(&folder, "B.1.json");
    assert_eq!(fates(), [Waits, Passes, Passes]);
    link("..data/C.1.json", "C.1.json");
    assert_eq!(fates(), [Passes, Passes, Passes]);
}
