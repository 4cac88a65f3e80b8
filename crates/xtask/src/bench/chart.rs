//! The main figures of one or two clusters as an SVG. The bars of a panel share one linear scale from zero.

use super::figures::{Figure, Figures, number};

/// Two columns of panels.
const PANELS: [&[(&str, &[Figure])]; 2] = [
    &[
        (
            "Time (less is better)",
            &[Figure::API_READY, Figure::FIRST_POD, Figure::POD_START, Figure::START_MANY, Figure::PLACE],
        ),
        ("Memory (less is better)", &[Figure::IDLE_MEMORY, Figure::PLACE_MEMORY]),
    ],
    &[
        (
            "The server's work (less is better)",
            &[Figure::CREATE, Figure::APPLY, Figure::PATCH, Figure::GET, Figure::WATCH_EVENT],
        ),
        ("Throughput (more is better)", &[Figure::GETS, Figure::PATCHES]),
    ],
];
const COLOURS: [&str; 2] = ["#0b7285", "#adb5bd"];
const MARGIN: f64 = 20.0;
const PANEL_WIDTH: f64 = 430.0;
const LONGEST_BAR: f64 = 300.0;
const LINE: f64 = 16.0;

pub fn draw(clusters: &[Figures]) -> String {
    let mut shapes = Vec::new();
    for ((cluster, colour), place) in clusters.iter().zip(COLOURS).zip(0..) {
        let x = MARGIN + 200.0 * f64::from(place);
        shapes.extend([bar(x, 28.0, 12.0, colour), text(x + 18.0, 28.0, "", &cluster.name)]);
    }
    let mut height = 0.0_f64;
    for (panels, place) in PANELS.iter().zip(0..) {
        let x = MARGIN + PANEL_WIDTH * f64::from(place);
        let end = panels.iter().fold(28.0, |y, (title, figures)| panel(&mut shapes, (x, y), title, figures, clusters));
        height = height.max(end + MARGIN);
    }
    let (width, shapes) = (2.0 * PANEL_WIDTH + MARGIN, shapes.join("\n"));
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{width}' height='{height}' viewBox='0 0 {width} {height}' \
         font-family='sans-serif' font-size='12' fill='#212529'>\n\
         <rect width='100%' height='100%' rx='6' fill='white'/>\n{shapes}\n</svg>\n"
    )
}

/// Returns where it ends. What was not measured takes no room.
fn panel(
    shapes: &mut Vec<String>,
    (x, mut y): (f64, f64),
    title: &str,
    figures: &[Figure],
    clusters: &[Figures],
) -> f64 {
    let rows = Vec::from_iter(figures.iter().filter_map(|&figure| Some((figure, clusters[0].get(figure)?))));
    let values = rows.iter().flat_map(|&(figure, _)| clusters.iter().filter_map(move |cluster| cluster.get(figure)));
    let Some(largest) = values.reduce(f64::max) else { return y };
    y += 2.25 * LINE;
    shapes.push(text(x, y, "font-size='14' font-weight='bold'", title));
    for (figure, own) in rows {
        let other = clusters.get(1).and_then(|cluster| cluster.get(figure));
        let ratio = other.and_then(|other| figure.ratio(own, other));
        let verdict = ratio.map_or(String::new(), |ratio| match ratio {
            1.0.. => format!(": {} times better", number(ratio)),
            _ => format!(": {} times worse", number(ratio.recip())),
        });
        y += 1.5 * LINE;
        shapes.push(text(x, y, "", &format!("{}{verdict}", figure.label)));
        for (value, colour) in [own].into_iter().chain(other).zip(COLOURS) {
            let length = (LONGEST_BAR * value / largest).max(1.0);
            y += LINE;
            shapes
                .extend([bar(x, y, length, colour), text(x + length + 6.0, y, "fill='#495057'", &figure.show(value))]);
        }
    }
    y
}

/// It is level with a text whose baseline is at `y`.
fn bar(x: f64, y: f64, length: f64, colour: &str) -> String {
    format!("<rect x='{x}' y='{}' width='{length:.1}' height='12' fill='{colour}'/>", y - 10.0)
}

fn text(x: f64, y: f64, attributes: &str, content: &str) -> String {
    format!("<text x='{x:.1}' y='{y}' {attributes}>{}</text>", content.replace('&', "&amp;").replace('<', "&lt;"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bars_are_in_proportion_and_a_loss_is_called_one() {
        let (mut own, mut other) = (Figures::new("A<B"), Figures::new("C"));
        own.record(Figure::IDLE_MEMORY, 80.0);
        other.record(Figure::IDLE_MEMORY, 20.0);
        let chart = draw(&[own, other]);
        for part in ["width='300.0'", "width='75.0'", "4.0 times worse", "A&lt;B"] {
            assert!(chart.contains(part), "{part} is not in {chart}");
        }
        assert!(!chart.contains("Throughput"), "{chart}");
    }
}
