//! Small numerical tools.

/// Interpolates between ranks. Reorders `values`.
pub fn quantile(values: &mut [f32], level: f32) -> Option<f32> {
    let rank = values.len().checked_sub(1)? as f32 * level;
    let (_, &mut low, above) = values.select_nth_unstable_by(rank as usize, f32::total_cmp);
    let high = above.iter().copied().reduce(f32::min).unwrap_or(low);
    Some(low + (high - low) * rank.fract())
}

pub fn median(values: &mut [f32]) -> Option<f32> {
    quantile(values, 0.5)
}

/// Of values with their weights. Reorders them.
pub fn weighted_quantile(weighed: &mut [(f32, f32)], level: f32) -> Option<f32> {
    weighed.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let mut left = weighed.iter().map(|(_, weight)| weight).sum::<f32>() * level;
    let reached = weighed.iter().find(|(_, weight)| {
        left -= weight;
        left <= 0.0
    });
    reached.or(weighed.last()).map(|(value, _)| *value)
}

/// The point that is the share `along` of the way from one to the other.
pub fn between<const N: usize>(from: &[f32; N], to: &[f32; N], along: f32) -> [f32; N] {
    std::array::from_fn(|at| from[at] + (to[at] - from[at]) * along)
}

/// For each position, the largest of the `width` values from there on.
pub fn largest_ahead(mut values: Vec<f32>, width: usize) -> Vec<f32> {
    let mut covered = 1;
    while covered < width.min(values.len()) {
        let step = covered.min(width - covered);
        let later = values[step..].to_vec();
        values.iter_mut().zip(later).for_each(|(value, later)| *value = value.max(later));
        covered += step;
    }
    values
}
