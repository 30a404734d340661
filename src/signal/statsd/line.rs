//! One StatsD line: `name:value|type[|@rate][|#tags]`.

/// No real count or time is larger, and sums of such values stay exact.
const LARGEST: f64 = 1e12;

#[derive(Debug, PartialEq)]
pub struct Line<'a> {
    pub name: &'a str,
    pub value: Value,
    pub tags: &'a str,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value {
    Count(f64),
    Gauge(f64),
    GaugeChange(f64),
    Timing {
        millis: f64,
        weight: f64,
    },
    /// Valid StatsD that says nothing of demand.
    Other,
}

pub fn parse(line: &str) -> Option<Line<'_>> {
    if line.starts_with("_e{") || line.starts_with("_sc|") {
        return Some(Line { name: "", value: Value::Other, tags: "" });
    }
    let mut fields = line.split('|');
    let (name, text) = fields.next()?.split_once(':').filter(|(name, _)| !name.is_empty())?;
    let kind = fields.next()?;
    let (mut weight, mut tags) = (1.0, "");
    for field in fields {
        if let Some(rate) = field.strip_prefix('@') {
            weight = rate.parse::<f64>().ok().filter(|rate| (1e-6..=1.0).contains(rate))?.recip();
        } else if let Some(list) = field.strip_prefix('#') {
            tags = list;
        }
    }
    if kind == "s" {
        return Some(Line { name, value: Value::Other, tags });
    }
    // Some clients pack several values into one line.
    let (mut sum, mut last, mut count) = (0.0, 0.0, 0.0);
    for number in text.split(':') {
        last =
            number.parse::<f64>().ok().filter(|number| number.abs() <= LARGEST && (kind == "g" || *number >= 0.0))?;
        (sum, count) = (sum + last, count + 1.0);
    }
    let value = match kind {
        "c" => Value::Count(sum * weight),
        "g" if text.starts_with(['+', '-']) => Value::GaugeChange(sum),
        "g" => Value::Gauge(last.max(0.0)),
        "ms" | "h" | "d" => Value::Timing { millis: sum / count, weight: weight * count },
        _ => return None,
    };
    Some(Line { name, value, tags })
}
