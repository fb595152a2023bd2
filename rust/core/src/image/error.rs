//! Why an image could not be decoded.

use std::fmt::{self, Display};

use super::{Format, Header, MAX_PIXELS};

/// Says what was expected, what was found and, where one is known, the cure.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ImageError(String);

impl ImageError {
    pub(super) fn new(message: String) -> Self {
        Self(message)
    }

    pub(super) fn broken(format: Format, reason: impl Display) -> Self {
        Self(format!("expected a valid {format}, found a broken one: {reason}"))
    }

    pub(super) fn truncated(format: Format) -> Self {
        Self(format!("expected a whole {format}, found one that is cut short"))
    }

    pub(super) fn too_large(&Header { format, height, width, .. }: &Header) -> Self {
        Self(format!("expected at most {MAX_PIXELS} pixels, found a {format} that declares {height} x {width}"))
    }

    /// For bytes that are neither JPEG nor PNG.
    pub(super) fn other_format(bytes: &[u8]) -> Self {
        let found = if bytes.is_empty() {
            "no bytes".to_owned()
        } else if let Some(name) = format_name(bytes) {
            format!("{name}; convert it, or read it with Fixed(bytes) and decode it in map()")
        } else {
            let start = bytes[..bytes.len().min(8)].escape_ascii();
            format!("{} bytes that start with b\"{start}\"; if they are bare pixels, read them with Raw", bytes.len())
        };
        Self(format!("expected a JPEG or PNG, found {found}"))
    }
}

fn format_name(bytes: &[u8]) -> Option<&'static str> {
    const SIGNATURES: &[(usize, &[u8], &str)] = &[
        (0, b"GIF8", "a GIF"),
        (8, b"WEBP", "a WebP"),
        (0, b"II*\0", "a TIFF"),
        (0, b"MM\0*", "a TIFF"),
        (4, b"ftypavi", "an AVIF"),
        (4, b"ftyphei", "a HEIF"),
        (4, b"ftypmif1", "a HEIF"),
        (4, b"jP  ", "a JPEG 2000"),
        (0, b"\xff\x4f\xff\x51", "a JPEG 2000"),
        (4, b"JXL ", "a JPEG XL"),
        (0, b"\xff\x0a", "a JPEG XL"),
        (0, b"\x76\x2f\x31\x01", "an OpenEXR image"),
        (128, b"DICM", "a DICOM image"),
        (0, b"BM", "a BMP"),
        (0, b"/9j/", "a JPEG in base64"),
        (0, b"iVBORw0K", "a PNG in base64"),
    ];
    let found = SIGNATURES.iter().find(|(at, magic, _)| bytes.get(*at..).is_some_and(|rest| rest.starts_with(magic)));
    found.map(|&(_, _, name)| name)
}

impl Display for ImageError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for ImageError {}

impl Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Jpeg => "JPEG",
            Self::Png => "PNG",
        })
    }
}
