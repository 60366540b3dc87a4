fn main() -> std::process::ExitCode {
    heatline::main::<heatline::ProfReport>()
}
