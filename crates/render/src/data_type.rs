//! The words for what an instruction touches, which all formats share.

use heatline_analysis::{Access, DataType, Machinery, Target, Touched, Via};

/// `curr`, or `x, y` for an access that covers both.
pub(crate) fn field_names(data: &DataType) -> Option<String> {
    let labels: Vec<_> = data.fields.iter().map(Touched::label).collect();
    (!labels.is_empty()).then(|| labels.join(", "))
}

/// What a slot of the frame holds for the caller.
pub(crate) fn saved_content(machinery: &Machinery) -> Option<String> {
    match machinery {
        Machinery::SavedRegisters { names, .. } => Some(format!("caller {}", names.join(", "))),
        Machinery::ReturnAddress { .. } => Some("return address".to_owned()),
        _ => None,
    }
}

pub(crate) fn frame_offset(machinery: &Machinery) -> Option<i64> {
    match *machinery {
        Machinery::SavedRegisters { offset, .. } => Some(offset),
        Machinery::ReturnAddress { offset } => offset,
        _ => None,
    }
}

/// The remark after an instruction's `text`. It leaves out a name that the text already has, and
/// cuts a type's name to `room` columns.
pub fn access_remark(access: &Access, text: &str, room: usize) -> String {
    let data = match &access.target {
        Target::Data(data) => data,
        Target::Unknown(why) => return format!("data-type: unknown ({})", why.reason()),
        Target::Machinery(machinery) => {
            return match (saved_content(machinery), frame_offset(machinery)) {
                (Some(content), Some(at)) if access.writes => format!("*(frame{at:+}) = {content}"),
                (Some(content), Some(at)) => format!("{content} = *(frame{at:+})"),
                _ => format!("data-type: {}", machinery.label()),
            };
        }
    };
    let offset = if data.offset == 0 { "0".to_owned() } else { format!("{:#x}", data.offset) };
    let mut remark =
        format!("data-type: {} +{offset}", heatline_analysis::shorten(&data.name, room));
    remark.extend(field_names(data).map(|fields| format!(" ({fields})")));
    let labelled = text.split_once("  # ").and_then(|(_, label)| label.split('+').next());
    match &data.via {
        Some(Via::Variable(name)) if labelled != Some(name) => remark += &format!(" in {name}"),
        Some(Via::Pointer(name)) => remark += &format!(" via {name}"),
        _ => {}
    }
    remark
}
