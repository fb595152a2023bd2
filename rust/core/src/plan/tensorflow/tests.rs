use std::path::Path;

use super::*;
use crate::columns::{Array, Data, Value};
use crate::storage::Compression;
use crate::testing::framed;

/// Files whose records are their letter and number, such as `a0`.
fn files(folder: &Path, lengths: &[usize]) -> Arc<[Arc<DataFile>]> {
    let file = |(letter, length): (char, &usize)| {
        let records: Vec<_> = (0..*length).map(|number| format!("{letter}{number}")).collect();
        let path = folder.join(letter.to_string());
        std::fs::write(&path, framed(records.iter().map(String::as_bytes))).unwrap();
        DataFile::new(path, Some(Compression::None))
    };
    ('a'..).zip(lengths).map(file).collect()
}

/// The records from `first` on, with `!` for each fault.
fn read(files: &Arc<[Arc<DataFile>]>, cycle: usize, operations: &[Operation], first: u64) -> String {
    let usual = Arc::new(Usual::new(Vec::new()));
    let order =
        Order { files: Arc::clone(files), cycle, reshuffle_files: false, operations: operations.to_vec(), usual };
    let (mut reader, marks) = Arc::new(order).records(None, 7, first).unwrap();
    let mut words = Vec::new();
    while let Some(delivery) = reader.next(&mut || false).unwrap() {
        if let Some([Value::Array(Array { data: Data::Strings(payloads), .. })]) = delivery.values.as_deref() {
            words.extend(payloads.iter().map(|payload| String::from_utf8(payload.to_vec()).unwrap()));
        }
    }
    for (rows, _) in marks.take(u64::MAX) {
        words[rows.start as usize] = "!".to_owned();
    }
    words.join(" ")
}

#[test]
fn files_take_turns_as_in_tensorflow() {
    let folder = tempfile::tempdir().unwrap();
    let files = files(folder.path(), &[3, 1, 0, 4, 2]);
    assert_eq!(read(&files, 1, &[], 0), "a0 a1 a2 b0 d0 d1 d2 d3 e0 e1");
    assert_eq!(read(&files, 2, &[], 0), "a0 b0 a1 a2 d0 e0 d1 e1 d2 d3");
    assert_eq!(read(&files, 3, &[], 0), "a0 b0 a1 d0 a2 e0 d1 e1 d2 d3");
    assert_eq!(read(&files, 8, &[], 0), "a0 b0 d0 e0 a1 d1 e1 a2 d2 d3");
}

#[test]
fn a_fault_ends_its_file_unless_the_record_is_passed_over() {
    let folder = tempfile::tempdir().unwrap();
    let files = files(folder.path(), &[3, 2]);
    let mut content = std::fs::read(&files[0].path).unwrap();
    content[18 + 12] ^= 1;
    std::fs::write(&files[0].path, content).unwrap();
    assert_eq!(read(&files, 1, &[Operation::Repeat(Some(2))], 0), "a0 ! b0 b1 a0 ! b0 b1");
    assert_eq!(read(&files, 1, &[Operation::Skip { count: 2, maps: 0 }], 0), "a2 b0 b1");
    assert_eq!(read(&files, 1, &[Operation::Skip { count: 2, maps: 1 }], 0), "! b1");
}

#[test]
fn a_pass_can_start_again_at_any_record() {
    let folder = tempfile::tempdir().unwrap();
    let files = files(folder.path(), &[30_000, 5, 900]);
    let shuffle = |size| Operation::Shuffle { size, seeds: [1, 2], iteration: Some(3) };
    let shard = Operation::Shard { count: 3, index: 1, maps: 1 };
    let operations = [
        shuffle(50),
        Operation::Repeat(None),
        shard,
        shuffle(2000),
        Operation::Take(25_000),
        Operation::Repeat(Some(2)),
    ];
    let whole = read(&files, 2, &operations, 0);
    assert_eq!(whole.split(' ').count(), 50_000);
    for first in [1, 24_999, 49_999] {
        assert!(read(&files, 2, &operations, first).split(' ').eq(whole.split(' ').skip(first as usize)));
    }
}

#[test]
fn the_generator_gives_the_published_first_block() {
    let mut random = Philox::new([0, 0]);
    assert_eq!([(); 4].map(|()| random.next()), [0x6627_e8d5, 0xe169_c58d, 0xbc57_ac4c, 0x9b00_dbd8]);
}
