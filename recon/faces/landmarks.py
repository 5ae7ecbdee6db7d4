"""Indices into the 468 landmarks of MediaPipe's face mesh.

Left and right are the picture's, for an upright face, and not the person's. A right group lists the mirror partners
of the left group, in the same order. The groups are lists, so that they index an array directly.
"""

LANDMARKS = 468

# The lids run from the outer corner to the inner one, and an eye's outline goes round through both.
LEFT_UPPER_LID = [33, 246, 161, 160, 159, 158, 157, 173, 133]
LEFT_LOWER_LID = [33, 7, 163, 144, 145, 153, 154, 155, 133]
RIGHT_UPPER_LID = [263, 466, 388, 387, 386, 385, 384, 398, 362]
RIGHT_LOWER_LID = [263, 249, 390, 373, 374, 380, 381, 382, 362]
LEFT_EYE = LEFT_UPPER_LID + LEFT_LOWER_LID[-2:0:-1]
RIGHT_EYE = RIGHT_UPPER_LID + RIGHT_LOWER_LID[-2:0:-1]
LEFT_EYE_CORNERS = [33, 133]
RIGHT_EYE_CORNERS = [263, 362]

LEFT_EYEBROW = [70, 63, 105, 66, 107, 55, 65, 52, 53, 46]
RIGHT_EYEBROW = [300, 293, 334, 296, 336, 285, 295, 282, 283, 276]

# The lips' outlines start at the left corner and follow the upper lip first.
OUTER_LIPS = [61, 185, 40, 39, 37, 0, 267, 269, 270, 409, 291, 375, 321, 405, 314, 17, 84, 181, 91, 146]
INNER_LIPS = [78, 191, 80, 81, 82, 13, 312, 311, 310, 415, 308, 324, 318, 402, 317, 14, 87, 178, 88, 95]
MOUTH_CORNERS = [61, 291]

# These outlines run clockwise from the top.
NOSE = [168, 351, 399, 420, 279, 358, 327, 326, 2, 97, 98, 129, 49, 198, 174, 122]
FACE_OVAL = [
    *(10, 338, 297, 332, 284, 251, 389, 356, 454, 323, 361, 288, 397, 365, 379, 378, 400, 377),
    *(152, 148, 176, 149, 150, 136, 172, 58, 132, 93, 234, 127, 162, 21, 54, 103, 67, 109),
]
