//! The cache on disk. Whatever is in it, a model gives the same results.

use std::fs;
use std::path::{Path, PathBuf};

use tempfile::tempdir;
use tenfold::internal::tune::{self, Profile};
use tenfold::internal::{self, Isa};
use tenfold::{Model, Options, Signature, Tensor};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");

fn cached(folder: &Path) -> Options {
    Options::new().threads(1).cache(folder)
}

fn files(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).unwrap().map(|file| file.unwrap().path()).collect()
}

/// A product with a 64 × 64 matrix that starts with `first`.
fn product(first: f32) -> String {
    let weights = (0..64 * 64).map(|at| if at == 0 { first } else { (at % 7) as f32 });
    let hex: String = weights.flat_map(f32::to_le_bytes).map(|it| format!("{it:02x}")).collect();
    format!(
        r#"func.func @main(%x: tensor<1x64xf32>) -> tensor<1x64xf32> {{
          %w = stablehlo.constant dense<"0x{hex}"> : tensor<64x64xf32>
          %y = stablehlo.dot %x, %w : (tensor<1x64xf32>, tensor<64x64xf32>) -> tensor<1x64xf32>
          return %y : tensor<1x64xf32>
        }}"#
    )
}

/// The first weight of a [`product`], and whether it came from the cache.
fn first_weight(model: &Model) -> (f32, bool) {
    let x = Tensor::from_vec(&[1, 64], (0..64).map(|at| f32::from(at == 0)).collect()).unwrap();
    let y = model.run([("arg0", x)]).unwrap()["result0"].as_slice::<f32>().unwrap().to_vec();
    assert!((1..64).all(|at| y[at] == (at % 7) as f32));
    (y[0], internal::memory(model).restored_bytes > 0)
}

fn run_product(options: &Options, first: f32) -> bool {
    let (found, is_cached) = first_weight(&options.load_bytes(product(first)).unwrap());
    assert_eq!(found, first);
    is_cached
}

/// All that can be seen of a signature, with zeros for inputs.
fn behaviour(signature: &Signature) -> String {
    let zeros = signature.inputs().iter().filter_map(|spec| {
        let dims = spec.shape().unwrap_or_default();
        let dims = Vec::from_iter(dims.iter().map(|size| size.unwrap_or(2)));
        let zeros = tenfold_ir::Tensor::full(internal::type_of(spec).storage()?, &dims, 0.0);
        let empty = || Tensor::from_strings(&dims, vec![""; dims.iter().product()]).ok();
        Some((spec.name(), zeros.ok().map(internal::public).or_else(empty)?))
    });
    let outputs = signature.run(zeros);
    let bytes = outputs.iter().flat_map(|all| all.iter().map(|(_, tensor)| tensor.as_bytes()));
    let bytes = Vec::from_iter(bytes);
    format!("{signature:?} {:?} {outputs:?} {bytes:?}", signature.inspect([]))
}

#[test]
fn a_model_from_the_cache_is_the_same_model() {
    let names = [
        "signatures",
        "signatures.tflite",
        "sharded",
        "objects",
        "version_one",
        "text/frozen.pb",
        "records/composites",
        "text/tables",
    ];
    let paths = names.map(|name| format!("{FIXTURES}/{name}"));
    for path in paths.iter().map(String::as_str).chain([crate::DIGITS]) {
        let folder = tempdir().unwrap();
        let [plain, cold, warm] =
            [Options::new().threads(1), cached(folder.path()), cached(folder.path())].map(|it| {
                let model = it.load(path).unwrap();
                (Vec::from_iter(model.signatures().iter().map(behaviour)), model.variables())
            });
        assert_eq!(plain, cold, "{path}");
        assert_eq!(plain, warm, "{path}");
        assert!(!files(folder.path()).is_empty());
    }
}

#[test]
fn a_warm_load_writes_nothing() {
    let folder = tempdir().unwrap();
    let load = || {
        let model = cached(folder.path()).load(crate::DIGITS).unwrap();
        behaviour(model.default_signature().unwrap());
        let created = |file: PathBuf| (fs::metadata(&file).unwrap().created().ok(), file);
        std::collections::BTreeSet::from_iter(files(folder.path()).into_iter().map(created))
    };
    assert_eq!(load(), load());
}

#[test]
fn a_damaged_entry_is_made_again() {
    /// It is given another entry's bytes too.
    type Damage = fn(&mut Vec<u8>, &[u8]);
    let damages: [Damage; 6] = [
        |bytes, _| bytes.clear(),
        |bytes, _| bytes.truncate(bytes.len() - 1),
        |bytes, _| bytes.fill(0xff),
        |bytes, _| bytes[9] ^= 1,
        |bytes, _| bytes.iter_mut().skip(300).step_by(4000).for_each(|byte| *byte ^= 0x40),
        |bytes, other| *bytes = other.into(),
    ];
    for damage in damages {
        let folder = tempdir().unwrap();
        let options = cached(folder.path());
        assert!(!run_product(&options, 1.0));
        let paths = files(folder.path());
        let contents = Vec::from_iter(paths.iter().map(|path| fs::read(path).unwrap()));
        for (index, path) in paths.iter().enumerate() {
            let mut bytes = contents[index].clone();
            damage(&mut bytes, &contents[(index + 1) % paths.len()]);
            fs::write(path, bytes).unwrap();
        }
        assert!(!run_product(&options, 1.0));
        assert!(run_product(&options, 1.0));
    }
}

#[test]
fn a_file_that_changes_under_its_old_size_and_time_is_read_again() {
    let (folder, models) = (tempdir().unwrap(), tempdir().unwrap());
    let path = models.path().join("model.mlir");
    let load = || first_weight(&cached(folder.path()).load(&path).unwrap());
    let write = |first| {
        fs::write(&path, product(first)).unwrap();
        let file = fs::File::options().write(true).open(&path).unwrap();
        file.set_modified(std::time::UNIX_EPOCH).unwrap();
    };
    // Only a file that has been left alone for a while is known by its stamp.
    let settle = || std::thread::sleep(std::time::Duration::from_millis(2100));
    write(1.0);
    settle();
    assert_eq!([load(), load()], [(1.0, false), (1.0, true)]);
    write(2.0);
    assert_eq!(load(), (2.0, false));
    write(1.0);
    assert_eq!(load(), (1.0, true));
    write(3.0);
    settle();
    assert_eq!(load(), (3.0, false));
}

#[test]
fn the_least_recently_used_model_is_evicted_and_no_other_file() {
    let folder = tempdir().unwrap();
    let size = || files(folder.path()).iter().map(|it| it.metadata().unwrap().len()).sum::<u64>();
    run_product(&cached(folder.path()), 1.0);
    let limit = size() * 2;
    let (options, stranger) =
        (cached(folder.path()).cache_limit(limit), folder.path().join("a.entry"));
    fs::write(&stranger, "").unwrap();
    let hits = [2.0, 1.0, 3.0, 1.0, 2.0].map(|first| run_product(&options, first));
    assert_eq!(hits, [false, true, false, true, false]);
    assert!(size() <= limit && stranger.exists());
}

#[test]
fn a_folder_that_takes_nothing_only_costs_time() {
    let folder = tempdir().unwrap();
    fs::write(folder.path().join("file"), "").unwrap();
    for options in [cached(&folder.path().join("file/below")), cached(folder.path()).cache_limit(0)]
    {
        assert!(!run_product(&options, 1.0) && !run_product(&options, 1.0));
    }
    assert_eq!(files(folder.path()).len(), 1);
}

#[test]
fn integer_weights_come_from_the_cache() {
    let hex: String = (0..64 * 64).map(|at| format!("{:02x}", at / 64 + at % 64)).collect();
    let program = format!(
        r#"func.func @main(%x: tensor<1x64xi8>) -> tensor<1x64xi32> {{
          %w = stablehlo.constant dense<"0x{hex}"> : tensor<64x64xi8>
          %y = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0]
              : (tensor<1x64xi8>, tensor<64x64xi8>) -> tensor<1x64xi32>
          return %y : tensor<1x64xi32>
        }}"#
    );
    let folder = tempdir().unwrap();
    let expected = Vec::from_iter((0..64).map(|column| -2 * (63 * 32 + 64 * column)));
    for is_cached in [false, true] {
        let model = cached(folder.path()).load_bytes(program.clone()).unwrap();
        let y = model.run([("arg0", Tensor::from_vec(&[1, 64], vec![-2_i8; 64]).unwrap())]);
        assert_eq!(y.unwrap()["result0"].as_slice::<i32>().unwrap(), expected);
        assert_eq!(internal::memory(&model).restored_bytes > 0, is_cached);
    }
}

#[test]
fn many_fill_and_evict_one_folder_at_once() {
    let folder = tempdir().unwrap();
    let options = cached(folder.path()).cache_limit(60_000);
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| (0..6).for_each(|turn| _ = run_product(&options, (turn % 3) as f32)));
        }
    });
    assert!(files(folder.path()).iter().all(|file| file.extension().unwrap() == "entry"));
}

#[test]
fn a_profile_is_used_while_it_is_sound() {
    let folder = tempdir().unwrap();
    let options = cached(folder.path());
    let isa = || internal::isa(&options.load_bytes(product(1.0)).unwrap());
    run_product(&options, 1.0);
    let mut profile = Profile { isa: Isa::Portable, ..Profile::default() };
    let path = tune::save(profile, &options).unwrap();
    assert_eq!(isa(), Isa::Portable);
    // Weights that were packed for another instruction set are of no use.
    assert_eq!(run_product(&options, 1.0), Isa::detect() == Isa::Portable);
    fs::write(&path, &fs::read(&path).unwrap()[1..]).unwrap();
    assert_eq!(isa(), Isa::detect());
    profile.tuning.block_depth = 0;
    tune::save(profile, &options).unwrap();
    assert_eq!(isa(), Isa::detect());
}
