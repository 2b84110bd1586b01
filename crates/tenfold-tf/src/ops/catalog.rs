//! Keeps the table of ops in `docs/ops.md` current. `TENFOLD_REFRESH=1` rewrites it.

use super::{FAMILIES, FAMILY_NAMES};

fn table() -> String {
    let mut table = String::from("| family | ops |\n|---|---|\n");
    for (family, ops) in FAMILY_NAMES.iter().zip(FAMILIES) {
        let mut names: Vec<&str> = ops.iter().map(|def| &def().name["tf.".len()..]).collect();
        names.sort_unstable();
        table += &format!("| {} | {} |\n", family.replace('_', " "), names.join(", "));
    }
    table
}

#[test]
fn the_docs_list_every_op() {
    const START: &str = "<!-- ops -->\n";
    const END: &str = "<!-- end -->\n";
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/ops.md");
    let text = std::fs::read_to_string(path).unwrap();
    let (before, rest) = text.split_once(START).unwrap();
    let (listed, after) = rest.split_once(END).unwrap();
    if std::env::var_os("TENFOLD_REFRESH").is_some() {
        std::fs::write(path, [before, START, &table(), END, after].concat()).unwrap();
    } else {
        assert_eq!(listed, table(), "run `TENFOLD_REFRESH=1 cargo test -p tenfold-tf`");
    }
}
