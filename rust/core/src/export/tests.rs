use std::fs;

use bytemuck::cast_slice;

use super::*;

/// Runs `fill` on a store in memory and on one in a file, and returns their common content.
fn gathered(fill: impl Fn(&mut Gatherer)) -> Vec<u8> {
    let file = tempfile::NamedTempFile::new().unwrap();
    let [memory, _] = [Store::in_memory(), Store::in_file(file.path().to_owned(), 64)].map(|store| {
        let mut gatherer = Gatherer::new(3);
        gatherer.stores.push(store);
        fill(&mut gatherer);
        gatherer.stores.remove(0).into_buffer().unwrap()
    });
    assert!(fs::read(file.path()).unwrap()[64..] == *memory);
    memory.to_vec()
}

#[test]
fn pieces_that_cross_jobs_are_joined_and_shifted() {
    let ints: Vec<i64> = (0..300_003).collect();
    let pieces = vec![
        Piece::Values(cast_slice(&ints[..5])),
        Piece::Positions { ints: &ints, stride: 3, shift: 7 },
        Piece::Values(&[]),
        Piece::Spans { offsets: &ints, shift: 2 },
        Piece::Positions { ints: &ints, stride: 1, shift: -1 },
    ];
    let mut expected = ints[..5].to_vec();
    expected.extend(ints.chunks(3).flat_map(|row| [row[0] + 7, row[1], row[2]]));
    expected.extend(ints.windows(2).flat_map(|pair| [pair[0] + 2, pair[1] + 2]));
    expected.extend(ints.iter().map(|int| int - 1));
    let found = gathered(|gatherer| (0..2).for_each(|_| gatherer.append(std::slice::from_ref(&pieces)).unwrap()));
    assert!(found == cast_slice::<i64, u8>(&expected.repeat(2)));
}

#[test]
fn rows_are_padded_on_every_axis() {
    let runs = [(5000, [1, 2]), (3, [0, 4]), (9000, [3, 400]), (1, [2, 2])];
    let runs = runs.map(|(rows, shape)| Run { rows, shape: shape.to_vec() });
    let mut unpadded = Vec::new();
    let mut expected = Vec::new();
    for run in &runs {
        for place in 0..run.rows * 3 * 400 {
            let is_value = place / 400 % 3 < run.shape[0] && place % 400 < run.shape[1];
            let byte = if is_value { (place % 199) as u8 } else { [254, 255][place % 2] };
            unpadded.extend(is_value.then_some(byte));
            expected.push(byte);
        }
    }
    let found = gathered(|gatherer| {
        gatherer.append(&[vec![Piece::Values(&unpadded)]]).unwrap();
        gatherer.pad(0, &runs, &[3, 400], &[254, 255], &mut || false).unwrap();
    });
    assert!(found == expected);
}
