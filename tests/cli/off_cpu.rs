//! Time off the CPU, from context switches.

use serde_json::Value;

use crate::support::builds::{Project, map_build};
use crate::support::perf_writer::{
    CALLCHAIN, Event, KERNEL, KERNEL_CONTEXT, PerfWriter, USER_CONTEXT,
};
use crate::support::{items, run};

const BASE: u64 = 0x40_0000;
const SCHEDULE: u64 = 0xffff_ffff_8100_0000;
const OUT: u16 = 1 << 13;
const PREEMPTED: u16 = OUT | 1 << 14;

fn switch(writer: &mut PerfWriter, tid: u32, misc: u16, time: u64) {
    writer.time = time;
    writer.side_band(14, misc, tid, writer.fields());
}

#[test]
fn each_absence_goes_to_the_stack_that_left() {
    let project = Project::recorded("cc");
    let switches = Event {
        name: "context-switches",
        kind: 1,
        config: 3,
        fields: CALLCHAIN,
        ..Event::default()
    };
    let mut writer = PerfWriter::new(&[switches]);
    map_build(&mut writer, 7, BASE..BASE + (1 << 20), 0, "/srv/app", &project.build_id("app"));
    let mut leave = |function: Option<&str>, misc, time: u64, back: Option<u64>| {
        if let Some(function) = function {
            writer.time = time - 1;
            let chain = [
                KERNEL_CONTEXT,
                SCHEDULE,
                USER_CONTEXT,
                BASE + project.symbol("app", function).start,
            ];
            writer.sample_with(7, KERNEL, SCHEDULE, |fields| fields.list(&chain));
        }
        switch(&mut writer, 7, misc, time);
        // Another thread, and the idle task, come and go in the meantime.
        switch(&mut writer, 8, 0, time + 1);
        switch(&mut writer, 0, OUT, time + 2);
        switch(&mut writer, 0, 0, time + 3);
        back.into_iter().for_each(|time| switch(&mut writer, 7, 0, time));
    };
    leave(Some("sum"), OUT, 2000, Some(2700));
    leave(Some("main"), OUT, 3000, Some(3050));
    leave(Some("main"), PREEMPTED, 4000, Some(4009));
    leave(None, OUT, 5000, Some(5200));
    // Its return was lost, so its length is unknown.
    leave(Some("main"), OUT, 6000, None);
    leave(Some("sum"), OUT, 7000, Some(7300));
    leave(Some("sum"), OUT, 8000, None);
    project.save(&writer);

    let report = |arguments: &[&str]| {
        run(project.tool("prof-report").args(["--no-inline", "--format", "json"]).args(arguments))
            .json()
    };
    let total = |report: &Value, key: &str, name: &str| {
        let row = items(&report["rows"]).iter().find(|row| row[key] == name);
        row.map(|row| row["total"]["period"].as_u64().unwrap())
    };
    let blocked = report(&["-e", "off-cpu"]);
    assert_eq!(total(&blocked, "symbol", "sum"), Some(1000));
    assert_eq!(total(&blocked, "symbol", "main"), Some(50));
    assert_eq!(total(&blocked, "dso", "[unsampled switch]"), Some(200));
    assert!(blocked["warnings"].to_string().contains("-e context-switches"));
    assert_eq!(report(&["-e", "preempted"])["selected"]["period"], 9);
    assert_eq!(
        report(&["-e", "off-cpu", "--time", "0.0000025,0.000006"])["selected"]["period"],
        250
    );

    let own = report(&[]);
    assert!(own["event"] == "context-switches" && own["selected"]["samples"] == 6, "{own}");
}
