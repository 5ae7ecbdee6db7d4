"""Files: images in every format, masks, point tables, template directories, reports and figures."""
