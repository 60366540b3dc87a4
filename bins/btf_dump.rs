// The system's allocator: this tool allocates little, and mimalloc's huge pages would double its memory.
fn main() -> std::process::ExitCode {
    heatline::main::<heatline::BtfDump>()
}
