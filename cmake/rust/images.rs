//! For src/chat/image_file.cpp. No pointer here is null.

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use image::metadata::Orientation::{self, *};
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader};
use std::error::Error;
use std::io::{Cursor, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::slice;

type Outcome = Result<(), Box<dyn Error>>;
/// Arrives as zeros, and the last stays one.
type Complaint = [u8; 200];

fn succeeds(complaint: &mut Complaint, work: impl FnOnce() -> Outcome) -> bool {
    let outcome = catch_unwind(AssertUnwindSafe(work)).unwrap_or(Err("its decoder gave up".into()));
    if let Err(error) = &outcome {
        let _ = write!(&mut complaint[..size_of::<Complaint>() - 1], "{error}");
    }
    outcome.is_ok()
}

fn open(file: &[u8]) -> Result<(impl ImageDecoder, Orientation), Box<dyn Error>> {
    let mut decoder = ImageReader::new(Cursor::new(file)).with_guessed_format()?.into_decoder()?;
    let orientation = decoder.orientation().unwrap_or(NoTransforms);
    Ok((decoder, orientation))
}

/// The decoder would paint the rest grey. Segments are skipped whole, as one may hold a thumbnail with its own end.
fn is_cut_jpeg(file: &[u8]) -> bool {
    let mut rest = file.get(2..).unwrap_or_default();
    while let [0xFF, 0xC0..=0xFE, high, low, ..] = *rest {
        rest = rest.get(2 + usize::from(u16::from_be_bytes([high, low]))..).unwrap_or_default();
    }
    image::guess_format(file).ok() == Some(ImageFormat::Jpeg) && !rest.windows(2).any(|pair| pair == [0xFF, 0xD9])
}

/// The width and height once it is upright, from its header.
#[unsafe(no_mangle)]
unsafe extern "C" fn varve_image_measure(
    file: *const u8,
    size: usize,
    sides: &mut [u32; 2],
    why: &mut Complaint,
) -> bool {
    succeeds(why, || {
        let (decoder, orientation) = open(unsafe { slice::from_raw_parts(file, size) })?;
        *sides = decoder.dimensions().into();
        if matches!(orientation, Rotate90 | Rotate270 | Rotate90FlipH | Rotate270FlipH) {
            sides.reverse();
        }
        Ok(())
    })
}

/// `rgb` has three bytes for each of the `pixels` that were measured.
#[unsafe(no_mangle)]
unsafe extern "C" fn varve_image_decode(
    file: *const u8,
    size: usize,
    rgb: *mut u8,
    pixels: usize,
    why: &mut Complaint,
) -> bool {
    let (file, rgb) = unsafe { (slice::from_raw_parts(file, size), slice::from_raw_parts_mut(rgb, 3 * pixels)) };
    succeeds(why, || {
        if is_cut_jpeg(file) {
            return Err("it is cut short".into());
        }
        let (decoder, orientation) = open(file)?;
        let mut image = DynamicImage::from_decoder(decoder)?;
        image.apply_orientation(orientation);
        if !image.has_alpha() {
            rgb.copy_from_slice(&image.into_rgb8());
            return Ok(());
        }
        for (on_white, pixel) in rgb.chunks_exact_mut(3).zip(image.into_rgba8().pixels()) {
            for (value, colour) in on_white.iter_mut().zip(pixel.0) {
                *value = 255 - ((u32::from(255 - colour) * u32::from(pixel[3]) + 127) / 255) as u8;
            }
        }
        Ok(())
    })
}

/// `bytes` has room for `size` + 3. Returns how many there are, or -1.
#[unsafe(no_mangle)]
unsafe extern "C" fn varve_base64_decode(text: *const u8, size: usize, bytes: *mut u8) -> isize {
    const LENIENT: GeneralPurposeConfig = GeneralPurposeConfig::new()
        .with_decode_padding_mode(DecodePaddingMode::Indifferent)
        .with_decode_allow_trailing_bits(true);
    let (text, bytes) = unsafe { (slice::from_raw_parts(text, size), slice::from_raw_parts_mut(bytes, size + 3)) };
    [base64::alphabet::STANDARD, base64::alphabet::URL_SAFE]
        .iter()
        .find_map(|alphabet| GeneralPurpose::new(alphabet, LENIENT).decode_slice(text, bytes).ok())
        .map_or(-1, |count| count as isize)
}
