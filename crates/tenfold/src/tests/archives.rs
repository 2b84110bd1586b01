//! Models in archives, and Keras's own files.

use std::io::{Cursor, Write};

use super::{assert_says, fixture, floats};
use crate::{Format, Model, Options};

const FILES: [&str; 3] =
    ["saved_model.pb", "variables/variables.index", "variables/variables.data-00000-of-00001"];

/// The files of a SavedModel with variables, once under each of `folders`.
fn saved_models(folders: &[&str]) -> Vec<(String, Vec<u8>)> {
    let read = |file| std::fs::read(fixture("version_one").join(file)).unwrap();
    folders.iter().flat_map(|at| FILES.map(|file| (format!("{at}{file}"), read(file)))).collect()
}

fn zip(files: &[(String, Vec<u8>)], method: zip::CompressionMethod) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let options = zip::write::SimpleFileOptions::default().compression_method(method);
    for (path, bytes) in files {
        archive.start_file(path, options).unwrap();
        archive.write_all(bytes).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

fn tar(files: &[(String, Vec<u8>)]) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for (path, bytes) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        archive.append_data(&mut header, path, &bytes[..]).unwrap();
    }
    archive.into_inner().unwrap()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn a_saved_model_loads_from_any_archive() {
    let sums = |model: Model| {
        let outputs = model.signature("predict").unwrap().run([("x", floats(&[1, 2], &[1., 2.]))]);
        outputs.unwrap().get("sum").unwrap().as_slice::<f32>().unwrap().to_vec()
    };
    let expected = [9., 12., 15., 18.];
    for folders in [&[""][..], &["./"], &["model/", "__MACOSX/model/"], &["m/9/", "m/10/"]] {
        let mut files = saved_models(folders);
        files.iter_mut().filter(|(path, _)| path.starts_with("m/9")).for_each(|it| it.1.clear());
        let (stored, deflated) = (zip::CompressionMethod::Stored, zip::CompressionMethod::Deflated);
        for bytes in [zip(&files, stored), zip(&files, deflated), tar(&files), gzip(&tar(&files))] {
            assert_eq!(sums(Model::from_bytes(bytes).unwrap()), expected, "{folders:?}");
        }
    }
}

#[test]
fn a_frozen_graph_loads_from_an_archive() {
    let graph = std::fs::read(fixture("placeholders.pb")).unwrap();
    let files = [("labels.txt".into(), b"cat".into()), ("frozen.pb".into(), graph.clone())];
    for bytes in [gzip(&graph), gzip(&tar(&files))] {
        assert_eq!(
            Options::new().fetches(["column"]).load_bytes(bytes).unwrap().format(),
            Format::GraphDef
        );
    }
}

#[test]
fn a_bad_archive_is_explained() {
    let refusal = |bytes: &[u8]| Model::from_bytes(bytes.to_vec()).unwrap_err();
    assert_says(refusal(&tar(&saved_models(&["a/", "b/"]))), &["holds 2 models", "a/, b/"]);
    assert_says(refusal(&tar(&[("notes".into(), vec![1])])), &["has no saved_model.pb"]);
    let files = saved_models(&["model/"]);
    assert_says(refusal(&tar(&files[..2])), &["<bytes>/model/variables/variables.data", "missing"]);
    for whole in [tar(&files), gzip(&tar(&files)), zip(&files, zip::CompressionMethod::Stored)] {
        assert_says(refusal(&whole[..whole.len() / 2]), &["cannot unpack the archive"]);
    }
}

#[test]
fn a_keras_file_gets_the_line_for_its_version() {
    let folder = tempfile::tempdir().unwrap();
    let refusal = |name: &str, bytes: &[u8]| {
        std::fs::write(folder.path().join(name), bytes).unwrap();
        Model::load(folder.path().join(name)).unwrap_err()
    };
    for (version, module) in [("3.16.0", "sys, keras;"), ("2.15.0", "sys, tf_keras;")] {
        let metadata = format!(r#"{{"keras_version": "{version}"}}"#);
        let archive = zip(&[("metadata.json".into(), metadata.into())], Default::default());
        assert_says(refusal("it's.keras", &archive), &[version, module, r"it'\''s.keras' "]);

        let mut file = b"\x89HDF\r\n\x1a\nGCOL\x01\0\0\0\0\x10\0\0\0\0\0\0".to_vec();
        for text in ["tensorflow", version] {
            file.extend([[1, 0, 0, 0, 0, 0, 0, 0], (text.len() as u64).to_le_bytes()].concat());
            file.extend(text.bytes().chain([0; 8]).take(text.len().next_multiple_of(8)));
        }
        assert_says(refusal("model.h5", &file), &[version, module]);
    }
}
