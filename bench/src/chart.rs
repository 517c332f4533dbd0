//! Draws the main figures as bars.

use std::fmt::Write;

use crate::contestant::Contestant;
use crate::results::{Results, Row, round};

const COLUMNS: usize = 3;
const MARGIN: usize = 20;
const PANEL_WIDTH: usize = 280;
const PANEL_HEIGHT: usize = 124;
const LEGEND_HEIGHT: usize = 56;
const LONGEST_BAR: f64 = 185.0;
const COLOURS: [&str; 3] = ["#1f6feb", "#8c959f", "#d4a373"];

const STYLE: &str = "\
    text { font: 13px system-ui, 'Segoe UI', Helvetica, Arial, sans-serif; fill: #1f2328 } \
    .title, .ours { font-weight: 600 } .note { fill: #59636e } .card { fill: #fff } \
    @media (prefers-color-scheme: dark) { \
    text { fill: #e6edf3 } .note { fill: #9198a1 } .card { fill: #0d1117 } }";

/// An SVG document with a panel for each main figure that `results` holds.
pub(crate) fn draw(results: &Results, size: usize) -> String {
    let (pods, parents) = (thousands(size), thousands(size / 20));
    let panels = [
        ("sync-pods", "memory", "Memory", format!("peak, with {pods} Pods cached")),
        ("sync-pods", "cpu", "CPU at start", format!("to sync and reconcile {pods} Pods")),
        ("sync-pods", "wall", "Time to start", format!("to sync and reconcile {pods} Pods")),
        ("churn", "cpu", "CPU per event", "to receive and reconcile an update".into()),
        ("converge", "cpu", "CPU to converge", format!("{parents} parents, 3 children each")),
        ("list-label", "time", "List by label", format!("about 20 of {pods} cached Pods")),
    ];
    let panels: Vec<_> = panels
        .iter()
        .filter_map(|(workload, measure, title, note)| {
            Some(panel(results.find(workload, measure)?, title, note))
        })
        .collect();

    let width = 2 * MARGIN + COLUMNS * PANEL_WIDTH;
    let height = LEGEND_HEIGHT + panels.len().div_ceil(COLUMNS) * PANEL_HEIGHT;
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{width}' height='{height}' \
         viewBox='0 0 {width} {height}' role='img'>\n\
         <title>What the same work costs on Windlass, controller-runtime and kube-rs</title>\n\
         <style>{STYLE}</style>\n<rect class='card' width='100%' height='100%' rx='6'/>\n{}",
        legend(width)
    );
    for (index, panel) in panels.iter().enumerate() {
        let x = MARGIN + index % COLUMNS * PANEL_WIDTH;
        let y = LEGEND_HEIGHT + index / COLUMNS * PANEL_HEIGHT;
        let _ = writeln!(svg, "<g transform='translate({x} {y})'>\n{panel}</g>");
    }
    svg + "</svg>\n"
}

fn legend(width: usize) -> String {
    let mut legend = String::new();
    for ((contestant, colour), offset) in Contestant::ALL.iter().zip(COLOURS).zip([0, 104, 266]) {
        let (x, text_x) = (MARGIN + offset, MARGIN + offset + 18);
        let _ = writeln!(
            legend,
            "<rect x='{x}' y='19' width='12' height='12' rx='2' fill='{colour}'/>\
             <text x='{text_x}' y='30'>{contestant}</text>"
        );
    }
    let x = width - MARGIN;
    legend
        + &format!("<text class='note' x='{x}' y='30' text-anchor='end'>Shorter is better</text>\n")
}

fn panel(row: &Row, title: &str, note: &str) -> String {
    let mut panel = format!(
        "<text class='title' y='12'>{title}</text><text class='note' y='29'>{note}</text>\n"
    );
    let largest = row.costs().into_iter().flatten().fold(f64::MIN_POSITIVE, f64::max);
    for (index, (cost, colour)) in row.costs().into_iter().zip(COLOURS).enumerate() {
        let Some(cost) = cost else { continue };
        let (y, length) = (39 + 21 * index, (cost / largest * LONGEST_BAR).max(1.0));
        let class = if index == 0 { "ours" } else { "peer" };
        let _ = writeln!(
            panel,
            "<rect y='{y}' width='{length:.1}' height='16' rx='2' fill='{colour}'/>\
             <text class='{class}' x='{:.1}' y='{}'>{} {}</text>",
            length + 6.0,
            y + 13,
            round(cost),
            row.unit,
        );
    }
    panel
}

fn thousands(number: usize) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", thousands(number / 1000), number % 1000),
    }
}
