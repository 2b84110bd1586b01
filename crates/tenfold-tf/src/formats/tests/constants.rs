use bytes::Bytes;
use tenfold_ir::{Elements, Result};
use tenfold_tensor::Buffer;

use super::{FLOAT, shape};
use crate::formats::proto::TensorProto;
use crate::formats::tensor::elements;

fn read(dtype: i32, dims: &[i64], fill: impl FnOnce(&mut TensorProto)) -> Result<Elements> {
    let mut proto = TensorProto { dtype, shape: Some(shape(dims)), ..TensorProto::default() };
    fill(&mut proto);
    elements(proto, &Buffer::new([]))
}

#[test]
fn every_list_is_read_and_its_last_value_repeats() {
    type Fill = fn(&mut TensorProto);
    let cases: [(i32, Fill, &str); 15] = [
        (1, |proto| proto.floats = vec![1.5, 2.0], "float32[3] [1.5, 2.0, 2.0]"),
        (2, |proto| proto.doubles = vec![0.1], "float64[3] [0.1, 0.1, 0.1]"),
        (3, |_| (), "int32[3] [0, 0, 0]"),
        (4, |proto| proto.ints = vec![255, 1], "uint8[3] [255, 1, 1]"),
        (5, |proto| proto.ints = vec![-300, 1, 2], "int16[3] [-300, 1, 2]"),
        (7, |proto| proto.strings = vec![b"a".into(), vec![]], r#"string[3] ["a", "", ""]"#),
        (7, |proto| proto.content = b"\x01\x00\x02abc"[..].into(), r#"string[3] ["a", "", "bc"]"#),
        (
            8,
            |proto| proto.complex64_parts = vec![1.0, -2.0],
            "complex64[3] [1.0-2.0j, 1.0-2.0j, 1.0-2.0j]",
        ),
        (9, |proto| proto.int64s = vec![1 << 40, -1], "int64[3] [1099511627776, -1, -1]"),
        (10, |proto| proto.bools = vec![false, true], "bool[3] [false, true, true]"),
        (14, |proto| proto.halves = vec![0x3f80, 0xc000], "bfloat16[3] [1.0, -2.0, -2.0]"),
        (19, |proto| proto.halves = vec![0x3c00], "float16[3] [1.0, 1.0, 1.0]"),
        (22, |proto| proto.uint32s = vec![u32::MAX, 0], "uint32[3] [4294967295, 0, 0]"),
        (24, |proto| proto.narrow_floats = vec![0x3c, 0x40], "float8_e5m2[3] [1.0, 2.0, 2.0]"),
        (29, |proto| proto.ints = vec![-8, 7], "int4[3] [-8, 7, 7]"),
    ];
    for (dtype, fill, expected) in cases {
        assert_eq!(format!("{:?}", read(dtype, &[3], fill).unwrap().tensor().unwrap()), expected);
    }
}

#[test]
fn a_splat_is_not_expanded() {
    let huge = read(FLOAT, &[1 << 25, 1 << 25], |proto| proto.floats = vec![3.0]).unwrap();
    assert_eq!(huge.splat(), Some(3.0.into()));
}

#[test]
fn content_is_shared_with_the_file() {
    let file = Buffer::from_vec(vec![1.0_f32, 2.0, 3.0]);
    let content = Bytes::from_owner(file.clone()).slice(4..);
    let proto =
        TensorProto { dtype: FLOAT, shape: Some(shape(&[2])), content, ..Default::default() };
    assert_eq!(elements(proto, &file).unwrap().stored().bytes().as_ptr(), file[4..].as_ptr());
}

#[test]
fn impossible_constants_are_refused() {
    let message = |result: Result<Elements>| result.unwrap_err().message.clone();
    assert_eq!(
        message(read(FLOAT, &[2], |proto| proto.content = vec![0; 7].into())),
        "shape [2] needs 8 bytes, but there are 7"
    );
    assert!(message(read(FLOAT, &[-1], |_| ())).contains("known sizes"));
    assert!(
        message(read(FLOAT, &[1 << 50], |proto| proto.floats = vec![1.0, 2.0])).contains("budget")
    );
    assert!(
        message(read(7, &[1 << 50], |proto| proto.content = vec![1].into()))
            .contains("cannot hold")
    );
}
