use crate::program::{Folder, fails, stdout, tenfold};

#[test]
fn every_shell_gets_the_flags() {
    for shell in ["bash", "zsh", "fish", "elvish", "powershell"] {
        assert!(stdout(&mut tenfold(&["completions", shell])).contains("op-library"), "{shell}");
    }
    fails(&mut tenfold(&["completions", "csh"]), 2, &["csh", "bash"]);
}

#[test]
#[cfg(unix)]
fn bash_completes_a_flag() {
    let folder = Folder::new();
    let script = folder.file("tenfold.bash", stdout(&mut tenfold(&["completions", "bash"])));
    let ask = r#"source "$0"; COMP_WORDS=(tenfold inspect --expl) COMP_CWORD=2
        _tenfold tenfold --expl inspect; echo "${COMPREPLY[@]}""#;
    assert_eq!(stdout(assert_cmd::Command::new("bash").args(["-c", ask, &script])), "--explain\n");
}
