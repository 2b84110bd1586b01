//! How a window slides along one axis of an image.

use std::ops::Range;

/// One spatial axis of a convolution or a pooling.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct WindowAxis {
    /// The image's size, without padding.
    pub input: usize,
    /// The number of taps.
    pub window: usize,
    pub stride: usize,
    /// The distance between taps.
    pub dilation: usize,
    /// Before and after the image.
    pub padding: [usize; 2],
}

impl WindowAxis {
    /// The number of positions of the window.
    ///
    /// Panics if the window, stride or dilation is 0, or a size is 2³¹ or more.
    pub fn output(&self) -> usize {
        let Self { input, window, stride, dilation, padding: [before, after] } = *self;
        assert!(
            window > 0 && stride > 0 && dilation > 0,
            "a window, stride or dilation is 0 in {self:?}"
        );
        let sizes = [input, window.saturating_mul(dilation), stride, before, after];
        assert!(sizes.iter().all(|&size| size < 1 << 31), "a size is too large in {self:?}");
        (before + input + after).checked_sub(self.span()).map_or(0, |room| room / stride + 1)
    }

    /// The distance that the window covers.
    pub fn span(&self) -> usize {
        (self.window - 1) * self.dilation + 1
    }

    /// The input position of a tap. In the padding it is `input` or more, by wrapping if need be.
    #[inline(always)]
    pub fn position(&self, output: usize, tap: usize) -> usize {
        (output * self.stride + tap * self.dilation).wrapping_sub(self.padding[0])
    }

    /// The taps that fall inside the image.
    #[inline(always)]
    pub fn taps_inside(&self, output: usize) -> Range<usize> {
        let taps_before = |edge: usize| {
            let distance = edge.saturating_sub(output * self.stride);
            self.window.min(if self.dilation == 1 {
                distance
            } else {
                distance.div_ceil(self.dilation)
            })
        };
        taps_before(self.padding[0])..taps_before(self.padding[0] + self.input)
    }

    /// The outputs whose taps all fall inside the image.
    pub fn interior(&self) -> Range<usize> {
        let room = (self.padding[0] + self.input).checked_sub(self.span());
        let end = room.map_or(0, |room| room / self.stride + 1);
        self.padding[0].div_ceil(self.stride).min(end)..end
    }

    /// The input positions that a range of outputs, not empty, reaches.
    pub(crate) fn reach(&self, outputs: &Range<usize>) -> Range<usize> {
        let clamp = |padded: usize| padded.saturating_sub(self.padding[0]).min(self.input);
        clamp(outputs.start * self.stride)..clamp((outputs.end - 1) * self.stride + self.span())
    }

    /// Whether each output reads the input at its own position, and nothing else.
    pub fn is_pointwise(&self) -> bool {
        self.window == 1 && self.stride == 1 && self.padding == [0, 0]
    }
}
