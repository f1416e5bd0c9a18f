//! The comparison as bars, in SVG.

const COLUMNS: usize = 2;
const PANEL_WIDTH: usize = 440;
const PANEL_HEIGHT: usize = 175;
const LABEL_WIDTH: usize = 205;
const LONGEST_BAR: f64 = 175.0;
const ROW_HEIGHT: usize = 25;

pub struct Panel {
    pub title: &'static str,
    pub bars: Vec<(&'static str, f64)>,
}

pub fn render(panels: &[Panel]) -> String {
    let (width, height) = (
        COLUMNS * PANEL_WIDTH,
        panels.len().div_ceil(COLUMNS) * PANEL_HEIGHT,
    );
    let mut lines = vec![
        format!(
            r##"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" font-family="Helvetica, Arial, sans-serif" font-size="13" fill="#1f2328">"##
        ),
        r#"<rect width="100%" height="100%" fill="white"/>"#.into(),
    ];
    for (index, panel) in panels.iter().enumerate() {
        let (left, top) = (
            index % COLUMNS * PANEL_WIDTH,
            index / COLUMNS * PANEL_HEIGHT,
        );
        lines.push(format!(
            r#"<text x="{}" y="{}"><tspan font-weight="bold">{}</tspan> (lower is better)</text>"#,
            left + 16,
            top + 26,
            panel.title
        ));
        let largest = panel
            .bars
            .iter()
            .fold(0.0, |largest, bar| bar.1.max(largest));
        for (row, &(name, value)) in panel.bars.iter().enumerate() {
            let (x, y) = (left + LABEL_WIDTH, top + 40 + row * ROW_HEIGHT);
            let length = LONGEST_BAR * value / largest;
            let colour = if name.starts_with("media-proxy") {
                "#0969da"
            } else {
                "#afb8c1"
            };
            let decimals = if value < 100.0 { 1 } else { 0 };
            lines.extend([
                format!(
                    r#"<text x="{}" y="{}" text-anchor="end">{name}</text>"#,
                    x - 8,
                    y + 13
                ),
                format!(
                    r#"<rect x="{x}" y="{y}" width="{length:.1}" height="17" fill="{colour}"/>"#
                ),
                format!(
                    r#"<text x="{:.1}" y="{}">{value:.decimals$}</text>"#,
                    x as f64 + length + 6.0,
                    y + 13
                ),
            ]);
        }
    }
    lines.join("\n") + "\n</svg>\n"
}
