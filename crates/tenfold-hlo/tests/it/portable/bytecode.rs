use tenfold_hlo::bytecode::{self, Version};
use tenfold_ir::{Attribute, Module, Result, verify};
use tenfold_tensor::Buffer;

use super::{REGISTRY, fixture, parse};

const FIXTURES: [&str; 6] = ["0.9.0", "0.10.0", "0.12.0", "0.14.0", "1.17.0", "plain"];

fn read(bytes: impl AsRef<[u8]>) -> Result<Module> {
    let module = bytecode::read(&Buffer::copy_of(bytes.as_ref()), "test.mlirbc", &REGISTRY)?;
    verify(&module).map(|()| module)
}

fn write(module: &Module, version: &str) -> Result<Vec<u8>> {
    bytecode::write(module, version.parse()?)
}

fn source() -> Module {
    parse(str::from_utf8(&fixture("ops.mlir")).unwrap())
}

#[test]
fn reads_what_jaxlib_wrote() {
    for version in FIXTURES {
        let module = read(fixture(&format!("ops_{version}.mlirbc"))).unwrap();
        assert_eq!(module.to_string(), source().to_string(), "{version}");
    }
}

#[test]
fn every_target_version_reads_back() {
    let versions = (9..=20).map(|minor| format!("0.{minor}.0"));
    for version in versions.chain((0..=17).map(|minor| format!("1.{minor}.0"))) {
        let bytes = write(&source(), &version).unwrap();
        assert_eq!(bytecode::artifact_version(&bytes), version.parse().ok());
        assert_eq!(read(bytes).unwrap().to_string(), source().to_string(), "{version}");
    }
}

#[test]
fn constants_share_the_files_bytes() {
    let file = fixture("ops_1.17.0.mlirbc");
    let module = bytecode::read(&file, "", &REGISTRY).unwrap();
    let mut values = module.walk(module.root()).into_iter().flat_map(|op| module.results(op));
    let kernel = values.find_map(|&value| module.constant(value)).unwrap();
    assert!(file.slice_ref(kernel.stored().buffer().unwrap()).is_some());
}

#[test]
fn an_old_target_names_what_it_lacks() {
    let cases = [
        ("stablehlo.tan %x : tensor<2xf32>", "1.3.0", "stablehlo.tan needs StableHLO 1.4.0"),
        (
            "stablehlo.convert %x : (tensor<2xf32>) -> tensor<2xf8E3M4>",
            "1.6.0",
            "stablehlo.convert with the type f8E3M4 needs StableHLO 1.7.0",
        ),
        (
            "stablehlo.sqrt %x {result_accuracy = #stablehlo.result_accuracy<ulps = 2, \
             mode = #stablehlo.result_accuracy_mode<TOLERANCE>>} : tensor<2xf32>",
            "1.9.0",
            "stablehlo.sqrt with 'result_accuracy' needs StableHLO 1.10.0",
        ),
        ("\"demo.op\"(%x) : (tensor<2xf32>) -> i1", "1.17.0", "demo.op is not part of StableHLO"),
        ("stablehlo.abs %x : tensor<2xf32>", "1.18.0", "must be from 0.9.0 to 1.17.0"),
    ];
    for (op, version, message) in cases {
        let module = parse(&format!("func.func @f(%x: tensor<2xf32>) {{ %y = {op}\n return }}"));
        let error = write(&module, version).unwrap_err();
        assert!(error.message.contains(message), "{error}");
    }
}

#[test]
fn newer_files_say_so() {
    let edited = |edits: &[(&[u8], &[u8])]| {
        let mut bytes = fixture("ops_1.17.0.mlirbc").to_vec();
        for (old, new) in edits {
            let at = bytes.windows(old.len()).position(|window| window == *old).unwrap();
            bytes[at..at + new.len()].copy_from_slice(new);
        }
        read(bytes).map(drop).map_err(|error| error.to_string())
    };
    assert_eq!(edited(&[(b"v1.17", b"v1.99")]), Ok(()));
    let new_op = edited(&[(b"v1.17", b"v1.99"), (b"gather_v2", b"gather_v3")]).unwrap_err();
    assert!(new_op.contains("1.99.0, which is newer") && new_op.contains("gather_v3"), "{new_op}");
    assert!(edited(&[(b"v1.17", b"v2.17")]).unwrap_err().contains("2.17.0, which is newer"));
    assert!(edited(&[(b"R\x0d", b"R\x0f")]).unwrap_err().contains("format version 7"));
}

#[test]
fn a_cut_file_is_refused() {
    let file = fixture("ops_1.17.0.mlirbc");
    for length in 4..file.len() {
        let error = read(&file[..length]).map(drop).unwrap_err().to_string();
        assert!(error.contains("cut short") && error.contains("test.mlirbc"), "{error}");
    }
}

#[test]
fn a_damaged_file_is_refused_or_usable() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut refused = 0;
    for version in FIXTURES {
        let file = fixture(&format!("ops_{version}.mlirbc"));
        for _ in 0..400 {
            let mut bytes = file.to_vec();
            bytes[rng.usize(..file.len())] = rng.u8(..);
            match read(bytes) {
                Ok(module) => {
                    drop((module.to_string(), bytecode::write(&module, Version::CURRENT)))
                }
                Err(_) => refused += 1,
            }
        }
    }
    assert!(refused > 1000, "only {refused} were refused");
}

#[test]
fn nesting_is_limited() {
    let nested = |depth: usize, width: usize| {
        let wrap = |item, _| Attribute::Array(vec![item; width].into());
        let mut module = parse("func.func private @f()");
        let function = module.last_op(module.body()).unwrap();
        module
            .attributes_mut(function)
            .set("demo.list", (0..depth).fold(Attribute::Bool(true), wrap));
        read(write(&module, "1.0.0").unwrap()).map(drop)
    };
    assert!(nested(200, 1).is_ok());
    assert!(nested(300, 1).unwrap_err().message.contains("more than 256 deep"));
    assert!(nested(2, 1500).unwrap_err().message.contains("too many parts"));
}
