//! What no small model shows: versions, data after the flatbuffer, and tables that are shared.

use tenfold_ir::text::{self, Source};
use tenfold_ir::{Attribute, Attributes, List, Module, Registry, Tensor};
use tenfold_tensor::Buffer;

use super::{decode, encode, flexbuffer, lowest_version, read, schema, writer};

fn parse(ops: &str) -> Module {
    let text = format!(
        "!q = tensor<2x2x!quant.uniform<i8:f32, 0.5>>
        !f = tensor<2x2xf32>
        func.func @main(%q: !q, %f: !f) -> !f {{
          %none = \"tfl.no_value\"() : () -> none
          {ops}
          return %f : !f
        }}"
    );
    text::parse(&Source::new("model.mlir", &text), &Registry::new([&crate::DIALECT])).unwrap()
}

#[test]
fn versions_follow_types_and_options() {
    let product = |operands: &str, options: &str, types: &str| {
        format!(
            "%0 = \"tfl.fully_connected\"({operands}, %none) {{{options}}} : ({types}, none) -> !f"
        )
    };
    let cases = [
        (product("%f, %f", "", "!f, !f"), 1),
        (product("%f, %f", "asymmetric_quantize_inputs = true", "!f, !f"), 1),
        (product("%f, %q", "", "!f, !q"), 3),
        (product("%q, %q", "", "!q, !q"), 4),
        (product("%q, %q", "keep_num_dims = true", "!q, !q"), 5),
        (product("%f, %q", "asymmetric_quantize_inputs = true", "!f, !q"), 9),
        ("%0 = \"tfl.mul\"(%q, %q) : (!q, !q) -> !q".into(), 2),
    ];
    for (op, expected) in cases {
        let module = parse(&op);
        let file = Buffer::new(writer::write(&module).unwrap().to_vec());
        let codes: List<Attributes> =
            decode::decode(&file, schema::MODEL).unwrap().require("operator_codes").unwrap();
        assert_eq!(codes[0].value("version"), Some(expected), "{op}");
        let ops = module.walk(module.root());
        assert_eq!(lowest_version(&module, ops[ops.len() - 2]), expected, "{op}");
    }
}

#[test]
fn data_goes_after_a_flatbuffer_that_would_be_too_large() {
    let module = parse(
        "%0 = \"tfl.pseudo_const\"() {value = dense<[1, -2, 3]> : tensor<3xi4>} : () -> tensor<3xi4>
        %1 = \"tfl.pseudo_const\"() {value = dense<[1.5, 2.5]> : tensor<2xf32>} : () -> tensor<2xf32>",
    );
    let file = Buffer::copy_of(&writer::write_within(&module, 0).unwrap().to_vec());
    let buffers: List<Attributes> =
        decode::decode(&file, schema::MODEL).unwrap().require("buffers").unwrap();
    assert_eq!(buffers[2].value::<usize>("offset"), Some(file.len() - 8));
    let again = read("model.tflite".into(), &file).unwrap();
    let constants = |module: &Module| -> Vec<Tensor> {
        let results = module.walk(module.root()).into_iter().flat_map(|op| module.results(op));
        results.filter_map(|&value| module.constant(value)?.tensor().ok()).collect()
    };
    assert_eq!(constants(&again), constants(&module));
    assert!(file.slice_ref(constants(&again)[1].bytes()).is_some(), "the weights were copied");
    let error = read("model.tflite".into(), &file.slice(0..file.len() - 1).unwrap()).err().unwrap();
    assert!(error.message.starts_with("expected 8 bytes"), "{error}");
}

#[test]
fn a_table_cannot_be_shared_without_bound() {
    const COUNT: usize = 4000;
    let mut entries = vec![Attributes::new(); COUNT];
    entries[COUNT - 1].set("name", Attribute::string(vec![b'a'; 50_000]));
    let pieces =
        encode::encode(&Attributes::new().with("metadata", List(entries)), schema::MODEL).unwrap();
    let mut file = pieces[0].to_vec();
    let first =
        4 + file.chunks(4).position(|word| word == (COUNT as u32).to_le_bytes()).unwrap() * 4;
    let last = u32::from_le_bytes(*file[first + 4 * (COUNT - 1)..].first_chunk().unwrap());
    for (before, offset) in file[first..][..4 * COUNT].rchunks_mut(4).enumerate() {
        offset.copy_from_slice(&(last + 4 * before as u32).to_le_bytes());
    }
    let error = decode::decode(&Buffer::new(file), schema::MODEL).unwrap_err();
    assert!(error.message.contains("the same parts over and over"), "{error}");
}

#[test]
fn flexbuffers_are_read_back() {
    let items = List::from([Attribute::string([0, 255]), Attribute::Bool(true), Attribute::Unit]);
    let map = Attributes::new().with("items", items).with("real", 0.1).with("whole", -300_i64);
    let value = Attribute::Dict(map.into());
    let bytes = flexbuffer::write(&value).unwrap();
    assert_eq!(flexbuffer::read(&bytes).unwrap(), value);
    assert!(flexbuffer::read(&bytes[bytes.len() / 2..]).is_err());
}
