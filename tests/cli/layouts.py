"""Every layout, as its producer writes it, from rows of (corners, score, class) on a picture of 128x128."""


def xywh(x1, y1, x2, y2):
    return [x1, y1, x2 - x1, y2 - y1]


def named(keys, values):
    return dict(zip(keys.split(), values, strict=True))


def arrays(rows, keys="boxes scores labels"):
    return named(keys, ([list(row[0]) for row in rows], [row[1] for row in rows], [row[2] for row in rows]))


def tensorflow(rows):
    return {
        "num_detections": float(len(rows)),
        "detection_boxes": [[y1 / 128, x1 / 128, y2 / 128, x2 / 128] for (x1, y1, x2, y2), _, _ in rows],
        "detection_scores": [row[1] for row in rows],
        "detection_classes": [float(row[2]) for row in rows],
    }


def batched(*images):
    return {key: [image[key] for image in images] for key in images[0]}


def coco(rows, image=7):
    return [{"image_id": image, "category_id": c, "bbox": xywh(*b), "score": s} for b, s, c in rows]


def records(rows, class_key="label"):
    return [{"box": list(b), "score": s, class_key: c} for b, s, c in rows]


def hugging_face(rows):
    return [{"score": s, "label": f"c{c}", "box": named("xmin ymin xmax ymax", b)} for b, s, c in rows]


def roboflow(rows):
    return {
        "image": {"width": 128, "height": 128},
        "predictions": [
            named(
                "x y width height confidence class",
                ((x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1, s, f"c{c}"),
            )
            for (x1, y1, x2, y2), s, c in rows
        ],
    }


def ultralytics(rows):
    return [
        {"name": f"c{c}", "class": c, "confidence": s, "box": named("x1 y1 x2 y2", b)} for b, s, c in rows
    ]


def ultralytics_api(*images):
    entries = [
        {"shape": [128, 128], "speed": {"inference": 9.5}, "results": ultralytics(rows)} for rows in images
    ]
    return {"images": entries, "metadata": {"imageCount": len(images)}}


def megadetector(*images):
    def found(rows):
        return [{"category": str(c), "conf": s, "bbox": [v / 128 for v in xywh(*b)]} for b, s, c in rows]

    entries = [{"file": "7.png", "detections": found(rows)} for rows in images]
    return {"images": entries, "detection_categories": {"1": "animal", "2": "person"}}


def darknet(rows):
    def place(x1, y1, x2, y2):
        numbers = (x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1
        return named("center_x center_y width height", [each / 128 for each in numbers])

    objects = [
        {"class_id": c, "name": f"c{c}", "relative_coordinates": place(*b), "confidence": s}
        for b, s, c in rows
    ]
    return {"frame_id": 1, "filename": "7.png", "objects": objects}


def vertex(rows):
    return {
        "ids": [c for _, _, c in rows],
        "displayNames": [f"c{c}" for _, _, c in rows],
        "bboxes": [[x1 / 128, x2 / 128, y1 / 128, y2 / 128] for (x1, y1, x2, y2), _, _ in rows],
        "confidences": [s for _, s, _ in rows],
    }


def vertex_batch(rows):
    return {"instance": {"content": "7.png", "mimeType": "image/png"}, "prediction": vertex(rows)}


def hub(rows):
    return {key: tensorflow(rows)[key] for key in ("detection_boxes", "detection_scores")} | {
        "detection_class_labels": [c for _, _, c in rows],
        "detection_class_entities": [f"c{c}" for _, _, c in rows],
        "detection_class_names": [f"/m/0{c}" for _, _, c in rows],
    }


def detectron2(rows):
    return {"image_size": [128, 128]} | arrays(rows, "pred_boxes scores pred_classes")


def supervision(rows):
    keys = "x_min y_min x_max y_max class_id confidence tracker_id"
    return [named(keys, (*b, c, s, "")) for b, s, c in rows]


ONE_IMAGE = [
    ("plain arrays", arrays),
    ("plain arrays", lambda rows: arrays(rows, "boxes scores classes")),
    ("plain records", records),
    ("plain records", lambda rows: records(rows, "class")),
    ("plain records", lambda rows: {"file": "a.jpg", "detections": records(rows)}),
    ("COCO results", coco),
    ("COCO results", lambda rows: coco(rows, image=None)),
    ("COCO dataset", lambda rows: {"images": [{"id": 7}], "annotations": coco(rows), "categories": []}),
    ("TensorFlow detection", tensorflow),
    ("TensorFlow detection", lambda rows: {"predictions": tensorflow(rows)}),
    ("MMDetection", lambda rows: arrays(rows, "bboxes scores labels")),
    ("Ultralytics", ultralytics),
    (
        "YOLOv5 records",
        lambda rows: [named("xmin ymin xmax ymax confidence class", (*b, s, c)) for b, s, c in rows],
    ),
    ("Hugging Face", hugging_face),
    ("Roboflow", roboflow),
    ("Ultralytics API", ultralytics_api),
    ("MegaDetector", megadetector),
    ("Darknet", lambda rows: [darknet(rows)]),
    ("Vertex AI", vertex_batch),
    ("Vertex AI", lambda rows: {"predictions": [vertex(rows)], "deployedModelId": "1"}),
    ("TensorFlow Hub", hub),
    ("detectron2", detectron2),
    ("detectron2", lambda rows: {"instances": detectron2(rows)}),
    ("supervision", supervision),
]
THREE_IMAGES = [
    lambda images: [arrays(rows) for rows in images],
    lambda images: batched(*map(arrays, images)),
    lambda images: batched(*map(tensorflow, images)),
    lambda images: {"outputs": batched(*map(tensorflow, images))},
    lambda images: {"predictions": [tensorflow(rows) for rows in images]},
    lambda images: {"predictions": [arrays(rows, "bboxes scores labels") for rows in images], "drawn": []},
    lambda images: [hugging_face(rows) for rows in images],
    lambda images: [roboflow(rows) for rows in images],
    lambda images: megadetector(*images),
    lambda images: ultralytics_api(*images),
    lambda images: [darknet(rows) for rows in images],
]
