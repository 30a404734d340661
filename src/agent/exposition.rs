//! Picks series out of a page of Prometheus metrics.

use std::collections::HashMap;
use std::str::FromStr;
use std::sync::LazyLock;

use regex::Regex;

static LABEL: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(\w+)\s*(=~|!~|!=|=)\s*"((?:[^"\\]|\\.)*)""#).expect("a valid pattern"));

/// A metric's name with PromQL label matchers, such as `requests_total{status=~"5.."}`.
#[derive(Clone, Debug)]
pub struct Selector {
    name: String,
    matchers: Vec<Matcher>,
}

#[derive(Clone, Debug)]
struct Matcher {
    label: String,
    pattern: Regex,
    negated: bool,
}

/// Values by their labels as written.
pub type Series = HashMap<String, f64>;

impl Selector {
    /// The matching series of the metric whose name is this one's plus `suffix`.
    pub fn select(&self, page: &str, suffix: &str) -> Series {
        let sample = |line: &str| {
            let rest =
                line.strip_prefix(&self.name)?.strip_prefix(suffix).filter(|rest| rest.starts_with(['{', ' ']))?;
            let rest = rest.rsplit_once(" # {").map_or(rest, |(sample, _exemplar)| sample);
            let (labels, value) = rest.rsplit_once('}').unwrap_or(("", rest));
            let value = value.split_whitespace().next()?.parse::<f64>().ok().filter(|value| value.is_finite())?;
            self.matchers.iter().all(|matcher| matcher.accepts(labels)).then(|| (labels.to_owned(), value))
        };
        page.lines().filter_map(sample).collect()
    }
}

impl Matcher {
    fn accepts(&self, labels: &str) -> bool {
        let value = LABEL.captures_iter(labels).find(|pair| pair[1] == self.label).and_then(|pair| pair.get(3));
        self.pattern.is_match(value.map_or("", |value| value.as_str())) != self.negated
    }
}

/// How much counters rose between two pages. One that fell was reset, and one that is new began at zero.
pub fn increase(before: &Series, after: &Series) -> f64 {
    after
        .iter()
        .map(|(labels, value)| value - before.get(labels).filter(|earlier| *earlier <= value).unwrap_or(&0.0))
        .sum()
}

impl FromStr for Selector {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        let (name, labels) = text.trim().split_at(text.trim().find('{').unwrap_or(text.trim().len()));
        let left_over = LABEL.replace_all(labels, "");
        if name.is_empty() || !left_over.chars().all(|c| "{}, ".contains(c)) {
            return Err("write a metric's name and any labels, as in requests_total{status=~\"5..\"}".into());
        }
        let matcher = |parts: regex::Captures<'_>| {
            let pattern =
                if parts[2].ends_with('~') { parts[3].replace(r"\\", r"\") } else { regex::escape(&parts[3]) };
            let pattern = Regex::new(&format!("^(?:{pattern})$")).map_err(|error| error.to_string())?;
            Ok(Matcher { label: parts[1].into(), pattern, negated: parts[2].starts_with('!') })
        };
        Ok(Self {
            name: name.trim().into(),
            matchers: LABEL.captures_iter(labels).map(matcher).collect::<Result<_, String>>()?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn selects_by_label_and_survives_a_reset() {
        let page = |ok, broken| {
            format!(
                "# HELP hits\nhits_max 9\nhits{{uri=\"/a/{{id}}\",status=\"200\"}} {ok} 17\nhits{{status=\"503\",}} {broken} # {{trace=\"x\"}} 1\n"
            )
        };
        let rise = |selector: &str| {
            let selector: Selector = selector.parse().unwrap();
            increase(&selector.select(&page(100, 50), ""), &selector.select(&page(130, 4), ""))
        };
        assert_eq!([rise("hits"), rise("hits{status=~\"5..\"}"), rise("hits{uri!=\"\"}")], [34.0, 4.0, 30.0]);
        assert!("hits{status=500}".parse::<Selector>().is_err());
    }
}
