//! A progress bar on standard error, for work that takes long enough to need one.

use std::io::IsTerminal;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use heatline_base::Task;
use indicatif::{ProgressBar, ProgressStyle};

const PATIENCE: Duration = Duration::from_millis(300);

static BAR: OnceLock<ProgressBar> = OnceLock::new();

pub(crate) fn task() -> Task {
    if !std::io::stderr().is_terminal() {
        return Task::default();
    }
    let start = Instant::now();
    Task::reporting_to(move |progress| {
        if start.elapsed() > PATIENCE {
            let bar = BAR.get_or_init(|| {
                let style = ProgressStyle::with_template("{msg:20} {bar:30} {elapsed}");
                ProgressBar::new(0).with_style(style.expect("the template is valid"))
            });
            bar.set_message(progress.stage);
            bar.set_length(progress.total.max(1));
            bar.set_position(progress.done);
        }
    })
}

/// Takes the bar off the screen, before anything else is printed.
pub(crate) fn clear() {
    BAR.get().map(ProgressBar::finish_and_clear);
}
