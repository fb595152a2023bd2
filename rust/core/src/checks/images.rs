//! The image wrapper, with the options that an input's last two bytes choose.

use crate::image::{self, Crop, Decoder, Options, Sample};

pub fn seeds() -> Vec<Vec<u8>> {
    let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("src/image/fixtures");
    let mut paths: Vec<_> = folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
        .iter()
        .zip(0u8..)
        .map(|(path, n)| [std::fs::read(path).unwrap(), vec![n.wrapping_mul(37), n]].concat())
        .collect()
}

/// The result depends neither on what the decoder did before nor on the path that it takes.
pub fn image(input: &[u8]) {
    let Some((bytes, &[flags, key])) = input.split_last_chunk() else { return };
    let Some(header) = image::header(bytes).ok().filter(|header| header.height * header.width <= 1 << 15) else {
        return;
    };
    let (flag, channels) = (|bit: u8| flags >> bit & 1 == 1, flags % 4 + 1);
    let options = Options {
        size: flag(2).then_some((1 + u32::from(key % 16) * 3, 1 + u32::from(key / 16) * 5)),
        channels,
        crop: if flag(3) { Crop::Random { area: (0.01, 1.0), aspect: (0.1, 10.0) } } else { Crop::None },
        flip: flag(4),
        antialias: flag(5),
        sample: if flag(6) { Sample::F32 } else { Sample::U8 },
        mean: vec![0.5; channels.into()],
        std: vec![2.0; channels.into()],
        channels_first: flag(7),
        ..Options::default()
    };
    let window = options.window(&header, key.into());
    let decode = |decoder: &mut Decoder, fill| {
        let mut out = vec![fill; options.shape(&window).iter().product::<usize>() * options.sample.size()];
        decoder.decode(bytes, &header, &window, &options, &mut out).ok().map(|()| out)
    };
    thread_local!(static USED: std::cell::RefCell<Decoder> = Default::default());
    assert!(decode(&mut Decoder::default(), 0) == USED.with_borrow_mut(|used| decode(used, 0xaa)));

    #[cfg(target_arch = "x86_64")]
    if header.format == image::Format::Jpeg {
        use crate::image::jpeg::twins;
        if let Some(fast) = twins::fast(&mut Default::default(), bytes, &window, channels < 3)
            && let Ok(Some(general)) = std::panic::catch_unwind(|| twins::general(bytes, &window, channels < 3))
        {
            assert!(fast == general, "the fast path differs from the general decoder");
        }
    }
}
