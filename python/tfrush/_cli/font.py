"""A bitmap font for ASCII, so that labels need no image library."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

#: Of one character, with the space after it.
WIDTH, HEIGHT = 6, 9

# Each character is followed by its rows from the top, each a base-32 digit whose five bits are the pixels.
_GLYPHS = {
    glyph[0]: glyph[1:]
    for glyph in r"""
    Aehhvhhh Buhhuhhu Cehggghe Duhhhhhu Evgguggv Fvgguggg Gehgnhhf Hhhhvhhh Ie44444e J72222ic Khikokih Lggggggv
    Mhrllhhh Nhpljhhh Oehhhhhe Puhhuggg Qehhhlid Ruhhukih Sfgge11u Tv444444 Uhhhhhhe Vhhhhha4 Whhhllrh Xhha4ahh
    Yhha4444 Zv1248gv a00e1fhf bgguhhhu c00fgggf d11fhhhf e00ehvge f698s888 g00fhhhf1e hgguhhhh i40c444e j2062222ic
    kggikoki lc44444e m00qllll n00uhhhh o00ehhhe p00uhhhugg q00fhhhf11 r00mpggg s00fge1u t88s8896 u00hhhhf v00hhha4
    w00hhlla x00ha4ah y00hhhhf1e z00v248v 0ehjlphe 14c4444e 2eh1248v 3u11e11u 426aiv22 5vgu11he 668guhhe 7v124888
    8ehhehhe 9ehhf12c !4444404 "aa #aavavaa $4fke5u4 %pp248jj &cik8lid '44 (2488842 )8422248 *04lel4 +044v44
    ,00000448 -000e .0000004 /11248gg :0040004 ;00400448 <0248420 =00v0v >0842480 ?eh12404 @ehnlnge [e88888e
    \gg84211 ]e22222e ^4ah _0000000v `84 {2448442 |4444444 }8442448 ~008l2
    """.split()  # noqa: SIM905
}


def draw(text: str) -> NDArray[np.bool_]:
    """The pixels of one line. A character that the font lacks is a question mark."""
    rows = np.zeros((HEIGHT, len(text), 1), np.uint8)
    for at, character in enumerate(text):
        digits = "" if character == " " else _GLYPHS.get(character, _GLYPHS["?"])
        rows[: len(digits), at, 0] = [int(digit, 32) for digit in digits]
    return np.unpackbits((rows << 3).astype(np.uint8), axis=2)[..., :WIDTH].reshape(HEIGHT, -1).astype(bool)
