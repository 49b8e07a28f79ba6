//! The `macm` command, with the built-in worlds and learners.

fn main() -> std::process::ExitCode {
    macm::main(macm::Registry::default())
}
