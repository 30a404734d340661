//! Smooths chance out of a curve while its real edges stay vertical.

/// Detail up to this many doublings of a bucket, about half an hour across, may be noise.
const SCALES: u32 = 7;
/// Detail with less than this many times the energy of noise is dropped.
const SIGNIFICANT: f32 = 2.0;

/// Splits `curve` into detail at each scale, and keeps a detail only where it is stronger than that of `noise`:
/// a curve of the same chance errors and no signal.
pub fn denoised(curve: &[f32], noise: &[f32]) -> Vec<f32> {
    let (mut coarse, mut coarse_noise) = (curve.to_vec(), noise.to_vec());
    let mut kept = vec![0.0; curve.len()];
    for scale in 0..SCALES {
        let step = 1 << scale;
        let (detail, noise) = (take_detail(&mut coarse, step), take_detail(&mut coarse_noise, step));
        let reach = 3 * step + 18;
        let energies = energy(&detail, reach).zip(energy(&noise, reach));
        for ((kept, detail), (signal, noise)) in kept.iter_mut().zip(&detail).zip(energies) {
            let doubt = SIGNIFICANT * noise / (signal + f32::MIN_POSITIVE);
            *kept += detail * (1.0 - doubt * doubt).max(0.0);
        }
    }
    kept.iter().zip(coarse).map(|(detail, coarse)| (detail + coarse).max(0.0)).collect()
}

/// Blurs `curve` with its neighbours `step` away, and returns what that removed.
fn take_detail(curve: &mut [f32], step: usize) -> Vec<f32> {
    let (Some(&first), Some(&last)) = (curve.first(), curve.last()) else { return Vec::new() };
    let padded = [&vec![first; step][..], curve, &vec![last; step]].concat();
    let neighbours = padded.iter().zip(&padded[2 * step..]);
    let blur = |(value, (before, after)): (&mut f32, (&f32, &f32))| {
        let detail = *value / 2.0 - (before + after) / 4.0;
        *value -= detail;
        detail
    };
    curve.iter_mut().zip(neighbours).map(blur).collect()
}

/// The sum of squares within `reach` of each point.
fn energy(detail: &[f32], reach: usize) -> impl Iterator<Item = f32> {
    let mut sum = 0.0;
    let mut sums = vec![0.0; reach + 1];
    sums.extend(detail.iter().map(|&value| {
        sum += f64::from(value).powi(2);
        sum
    }));
    sums.resize(sums.len() + reach, sum);
    (0..detail.len()).map(move |at| (sums[at + 2 * reach + 1] - sums[at]) as f32)
}
