//! Each test fetches a placeholder, to see what was read for it.

use std::io::Cursor;

use assert_cmd::Command;
use image::{ImageFormat, RgbImage};
use serde_json::{Value, json};

use crate::program::{FIXTURES, fails, outputs, root, tenfold};

fn echo(input: &str, file: impl Into<Vec<u8>>) -> Command {
    let mut command =
        tenfold(&["run", &format!("{FIXTURES}/placeholders.pb"), "--fetch", input, "--input"]);
    command.arg(format!("{input}=-")).write_stdin(file);
    command
}

#[track_caller]
fn read(input: &str, file: impl Into<Vec<u8>>) -> Value {
    outputs(&mut echo(input, file))[input].take()
}

/// Like [`read`], for a file that may name its inputs.
#[track_caller]
fn read_named(input: &str, file: &str) -> Value {
    let graph = format!("{FIXTURES}/placeholders.pb");
    outputs(tenfold(&["run", &graph, "--fetch", input, "--inputs", "-"]).write_stdin(file))[input]
        .take()
}

fn array(name: &str) -> Vec<u8> {
    std::fs::read(root().join(FIXTURES).join("arrays").join(name)).unwrap()
}

fn png(width: u32, height: u32, pixels: &[u8]) -> Vec<u8> {
    let mut file = Cursor::new(Vec::new());
    RgbImage::from_raw(width, height, pixels.into())
        .unwrap()
        .write_to(&mut file, ImageFormat::Png)
        .unwrap();
    file.into_inner()
}

#[test]
fn numpy_arrays_are_read_however_they_are_stored() {
    for name in ["i1", "u2", "big_i4", "i8", "big_u8", "f2", "big_f4", "f8", "fortran"] {
        assert_eq!(
            read("floats", array(&format!("{name}.npy"))),
            json!([[0.0, 1.0, 2.0], [3.0, 4.0, 5.0]]),
            "{name}"
        );
    }
    for name in ["U.npy", "big_U.npy", "S.npy", "compressed.npz"] {
        assert_eq!(read("strings", array(name)), json!(["é", "", "long"]), "{name}");
    }
}

#[test]
fn numbers_are_converted_only_without_loss() {
    assert_eq!(read("ints", array("i8.npy")), json!([[0, 1, 2], [3, 4, 5]]));
    let mut large = array("i8.npy");
    *large.last_mut().unwrap() = 1;
    fails(&mut echo("ints", large.clone()), 1, &["expected int32, but found int64", "element 5"]);
    fails(&mut echo("floats", large), 1, &["float32 cannot hold"]);
    fails(
        &mut echo("ints", array("f8.npy")),
        1,
        &["'ints'", "expected int32, but found float64", "<stdin>"],
    );
    fails(&mut echo("floats", array("U.npy")), 1, &["found string"]);
    fails(&mut echo("ints", "[1, 2.5]"), 1, &["found '2.5' at [1]"]);
    fails(&mut echo("floats", "[1e300]"), 1, &["needs float32 values"]);
}

#[test]
fn truncated_binary_files_are_refused() {
    for file in
        [array("big_f4.npy"), array("compressed.npz"), array("turned.jpg"), png(1, 1, &[1, 2, 3])]
    {
        // A PNG's last 16 bytes come after all its pixels.
        for length in (0..file.len() - 16).step_by(file.len() / 12) {
            fails(&mut echo("floats", &file[..length]), 1, &["<stdin>"]);
        }
    }
}

#[test]
fn json_may_be_an_array_an_object_or_a_serving_request() {
    let files = [
        "[[1, 2, 3]]",
        "\u{feff}[1, 2, 3.0]",
        r#"{"table": [[1, 2, 3]]}"#,
        r#"{"instances": [[1, 2, 3]]}"#,
        r#"{"instances": [{"table": [1, 2, 3]}]}"#,
        r#"{"signature_name": "", "inputs": {"table": [[1, 2, 3]]}}"#,
    ];
    for file in files {
        assert_eq!(read_named("table", file), json!([[1.0, 2.0, 3.0]]), "{file}");
    }
    assert_eq!(read("column", "[9007199254740993]"), json!([9_007_199_254_740_993_i64]));
    fails(
        &mut echo("floats", "[[1, 2], [3]]"),
        1,
        &["expected 2 items at [1], but found an array of 1"],
    );
    fails(&mut echo("floats", "[1,\n2"), 1, &["line 2"]);
    fails(&mut echo("floats", "[".repeat(100_000)), 1, &["malformed"]);
}

#[test]
fn tables_are_read_as_people_save_them() {
    let utf16: Vec<u8> =
        "\u{feff}1\t2\t3\r\n4\t5\t6".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let files: [&[u8]; 7] = [
        b"1,2,3\n4,5,6\n",
        b"a;b;c\r\n1; 2;\"3\"\r\n\r\n4;5;6\r\n;;\r\n",
        b"Measurements\n\na,b,c,\n1,2,3,\n4,5,6,\n",
        b"# saved by NumPy\n1.0e+00  2.0e+00 3\n4 5 6\n",
        b",0,1,2\n0,1,2,3\n1,4,5,6\n",
        b"1,2,3\r4,5,6",
        &utf16,
    ];
    for file in files {
        assert_eq!(
            read("table", file),
            json!([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]),
            "{}",
            file.escape_ascii()
        );
    }
    assert_eq!(read("column", "id\n7\n8\n"), json!([7, 8]));
    fails(&mut echo("table", "1,2,3\n\n4,,6\n"), 1, &["found nothing at line 3, column 2"]);
    fails(&mut echo("table", "1,x,3\n4,5,6\n"), 1, &["found 'x' at line 1, column 2"]);
    fails(&mut echo("table", "a,b,c\n#DIV/0!,2,3\n4,5,6\n"), 1, &["found '#DIV/0!' at line 2"]);
    fails(&mut echo("column", "id\nabout 7\n8\n"), 1, &["found 'about 7' at line 2"]);
    assert_eq!(read_named("column", "text, column\na,1\nb,2\n"), json!([1, 2]));
    fails(&mut echo("table", "1,2,3\n4,5\n"), 1, &["expected 3 values on line 2"]);
    fails(&mut echo("table", "1,5;2;3\n"), 1, &["'1,5'", "decimal point"]);
}

#[test]
fn a_header_deals_columns_out_to_inputs() {
    let graph = format!("{FIXTURES}/placeholders.pb");
    let mut command =
        tenfold(&["run", &graph, "--fetch", "column", "--fetch", "strings", "--inputs", "-"]);
    let read = outputs(command.write_stdin("strings,other,column\n\"a, b\",x,1\nc,y,2\n"));
    assert_eq!(read, json!({ "column": [1, 2], "strings": [["a, b"], ["c"]] }));
}

#[test]
fn images_take_the_layout_size_and_range_that_are_asked_for() {
    let pair = png(2, 1, &[255, 0, 0, 10, 10, 10]);
    assert_eq!(read("colour", pair.clone()), json!([[[[255, 0, 0], [10, 10, 10]]]]));
    assert_eq!(read("grey", pair), json!([[[[76.245], [10.0]]]]));
    let magenta = png(3, 5, &[255, 0, 255].repeat(15));
    let planes = outputs(echo("planes", magenta).args(["--pixel-range", "-1,1"]));
    let expected = [[1.0, -1.0, 1.0].map(|level| [[level; 2]; 2])];
    assert_eq!(planes["planes"], json!(expected));
    fails(&mut echo("table", png(2, 2, &[0; 12])), 1, &["2x2 pixels", "[?, 3]"]);
}

#[test]
fn a_photo_is_turned_upright() {
    let photo = read("grey", array("turned.jpg"));
    let black_above_white = [[[[[0.0]; 8]; 8], [[[255.0]; 8]; 8]].concat()];
    assert_eq!(photo, json!(black_above_white));
}

#[test]
fn a_string_input_takes_any_bytes() {
    let bytes = json!([{ "b64": "/wA=" }, "a\0"]);
    assert_eq!(read_named("strings", &bytes.to_string()), bytes);
    assert_eq!(read("strings", *b"\xff\0"), json!({ "b64": "/wA=" }));
    fails(&mut echo("strings", r#"[{"b64": "?"}]"#), 1, &["base64 at [0] is malformed"]);
    let folder = tempfile::tempdir().unwrap();
    let review = folder.path().join("review.md");
    std::fs::write(&review, "good, but\nlong").unwrap();
    let graph = format!("{FIXTURES}/placeholders.pb");
    let read = outputs(tenfold(&["run", &graph, "--fetch", "strings", "--input"]).arg(review));
    assert_eq!(read["strings"], json!("good, but\nlong"));
}
