"""Preprocessing as people write it. Each call takes a picture's path and gives what the model would get."""

# ruff: noqa: E501 (a call to a line)

import cv2
import keras
import numpy as np
import scipy.ndimage
import tensorflow as tf
import timm.data
import torch
import torch.nn.functional as F
import transformers
from PIL import Image, ImageOps
from torchvision import io, models
from torchvision import transforms as T
from torchvision.transforms import v2
from ultralytics.data.augment import LetterBox, classify_transforms

from tests.parity.frameworks import onnx_resize

MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
CLIP = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)
BICUBIC = T.InterpolationMode.BICUBIC
IMAGENET = T.ToTensor(), T.Normalize(MEAN, STD)
TO_FLOAT = v2.ToDtype(torch.float32, scale=True)


def pil(path):
    return Image.open(path).convert("RGB")


def rgb(path):
    return cv2.cvtColor(cv2.imread(path), cv2.COLOR_BGR2RGB)


def chw(array):
    return np.transpose(array, (2, 0, 1))


def on_pil(*steps):
    return lambda path: T.Compose(steps)(pil(path))


def on_tensor(*steps):
    return lambda path: T.Compose(steps)(io.decode_image(path))


def floats(path):
    return T.ToTensor()(pil(path))[None]


def timm_transform(size=224, **config):
    return lambda path: timm.data.create_transform(size, **config)(pil(path))[None]


def processor(name, **config):
    return lambda path: getattr(transformers, name)(**config)(pil(path), return_tensors="pt")["pixel_values"]


def tf_read(path):
    return tf.io.decode_jpeg(tf.io.read_file(path), channels=3, dct_method="INTEGER_ACCURATE")


def keras_application(name, size, **loading):
    def call(path):
        array = keras.utils.img_to_array(keras.utils.load_img(path, target_size=(size, size), **loading))
        return getattr(keras.applications, name).preprocess_input(array[None])

    return call


def short_side_and_crop(image, side, crop, flag):
    height, width = image.shape[:2]
    scale = side / min(height, width)
    image = cv2.resize(image, (round(width * scale), round(height * scale)), interpolation=flag)
    top, left = (image.shape[0] - crop) // 2, (image.shape[1] - crop) // 2
    return image[top : top + crop, left : left + crop]


def longest_side_and_border(image, side, border, **fill):
    scale = side / max(image.shape[:2])
    image = cv2.resize(image, (round(image.shape[1] * scale), round(image.shape[0] * scale)))
    down, across = side - image.shape[0], side - image.shape[1]
    return cv2.copyMakeBorder(
        image, down // 2, down - down // 2, across // 2, across - across // 2, border, **fill
    )


def albumentations_normalize(image):
    mean, std = np.array(MEAN, np.float32) * 255, np.array(STD, np.float32) * 255
    return chw((image.astype(np.float32) - mean) * np.reciprocal(std))


def yolox(path):
    image, canvas = cv2.imread(path), np.full((416, 416, 3), 114, np.uint8)
    ratio = min(416 / image.shape[0], 416 / image.shape[1])
    height, width = int(image.shape[0] * ratio), int(image.shape[1] * ratio)
    canvas[:height, :width] = cv2.resize(image, (width, height))
    return chw(canvas).astype(np.float32)


def yolov3(path):
    image, canvas = pil(path), Image.new("RGB", (416, 416), (128, 128, 128))
    scale = min(416 / image.width, 416 / image.height)
    width, height = int(image.width * scale), int(image.height * scale)
    canvas.paste(image.resize((width, height), Image.BICUBIC), ((416 - width) // 2, (416 - height) // 2))
    return chw(np.array(canvas, dtype="float32") / 255.0)[None]


def square_in_a_corner(path):
    image = cv2.imread(path)
    square = np.zeros((max(image.shape), max(image.shape), 3), np.uint8)
    square[: image.shape[0], : image.shape[1]] = image
    return cv2.dnn.blobFromImage(square, 1 / 255, (320, 320), swapRB=True)


def central_square(path):
    image = pil(path)
    side = min(image.size)
    left, top = (image.width - side) // 2, (image.height - side) // 2
    return image.crop((left, top, left + side, top + side)).resize((256, 256), Image.LANCZOS)


def ultralytics_input(dtype=torch.float32, **options):
    def call(path):
        boxed = LetterBox(**options)(image=cv2.imread(path))
        return torch.from_numpy(chw(boxed[..., ::-1]).copy())[None].to(dtype) / 255

    return call


def thumbnail(path):
    image = pil(path)
    image.thumbnail((256, 256))
    return image


def mask_rcnn(path):
    transform = models.detection.transform.GeneralizedRCNNTransform(320, 640, MEAN, STD).eval()
    return transform([floats(path)[0]])[0].tensors


# fmt: off
CALLS = {
    "torchvision: ImageNet": on_pil(T.Resize(256), T.CenterCrop(224), *IMAGENET),
    "torchvision: stretch": on_pil(T.Resize((224, 224)), *IMAGENET),
    "torchvision: Inception": on_pil(T.Resize(299), T.CenterCrop(299), *IMAGENET),
    "torchvision: DCGAN": on_pil(T.Resize(64), T.CenterCrop(64), T.ToTensor(), T.Normalize(0.5, 0.5)),
    "torchvision: short side only": on_pil(T.Resize(256), T.ToTensor()),
    "torchvision: crop only": on_pil(T.CenterCrop(224), T.ToTensor()),
    "torchvision: no resize": on_pil(*IMAGENET),
    "torchvision: OpenAI's CLIP": on_pil(T.Resize(224, BICUBIC), T.CenterCrop(224), T.ToTensor(), T.Normalize(*CLIP)),
    "torchvision: MNIST": on_pil(T.Grayscale(), T.Resize((28, 28)), T.ToTensor(), T.Normalize(0.1307, 0.3081)),
    "torchvision: a dataset's own mean": on_pil(T.Resize((128, 128)), T.ToTensor(), T.Normalize((0.5071, 0.4867, 0.4408), (0.2675, 0.2565, 0.2761))),
    "torchvision: ToTensor first": on_pil(T.ToTensor(), T.Resize((224, 224)), IMAGENET[1]),
    "torchvision: Normalize first": on_pil(*IMAGENET, T.Resize(256, antialias=False), T.CenterCrop(224)),
    "torchvision: style transfer": on_pil(T.Resize(256), T.CenterCrop(256), T.ToTensor(), T.Lambda(lambda x: x.mul(255))),
    "torchvision: ResNet-50's weights": on_pil(models.ResNet50_Weights.DEFAULT.transforms()),
    "torchvision: ResNet-50's weights on a tensor": on_tensor(models.ResNet50_Weights.DEFAULT.transforms()),
    "torchvision: EfficientNet's weights on a tensor": on_tensor(models.EfficientNet_B3_Weights.DEFAULT.transforms()),
    "torchvision: DeepLab's weights": on_pil(models.segmentation.DeepLabV3_ResNet50_Weights.DEFAULT.transforms()),
    "torchvision: v2": on_tensor(v2.Resize(256), v2.CenterCrop(224), TO_FLOAT, v2.Normalize(MEAN, STD)),
    "torchvision: v2, bytes": on_tensor(v2.Resize((200, 300), BICUBIC)),
    "torchvision: v2, floats first": on_tensor(TO_FLOAT, v2.Resize((224, 224), BICUBIC)),
    "torchvision: v2, max_size": on_tensor(v2.Resize(300, max_size=350), TO_FLOAT),
    "torchvision: Mask R-CNN": mask_rcnn,
    "torchvision: grey in three channels": on_pil(T.Resize((224, 224)), T.Grayscale(3), *IMAGENET),
    "torchvision: flipped": on_pil(T.Resize((224, 224)), T.RandomHorizontalFlip(1), *IMAGENET),
    "torch: interpolate": lambda p: F.interpolate(floats(p), (256, 256)),
    "torch: bilinear": lambda p: F.interpolate(floats(p), (256, 256), mode="bilinear") * 2 - 1,
    "torch: corners": lambda p: F.interpolate(floats(p), (257, 257), mode="bilinear", align_corners=True),
    "torch: bicubic": lambda p: F.interpolate(floats(p), (224, 224), mode="bicubic"),
    "torch: pooling": lambda p: F.adaptive_avg_pool2d(floats(p), 112),
    "timm: default": timm_transform(),
    "timm: bicubic, 0.95": timm_transform(interpolation="bicubic", crop_pct=0.95),
    "timm: ViT": timm_transform(interpolation="bicubic", crop_pct=0.9, mean=(0.5,) * 3, std=(0.5,) * 3),
    "timm: squash": timm_transform(384, interpolation="bicubic", crop_pct=1.0, crop_mode="squash"),
    "timm: border": timm_transform(256, interpolation="bicubic", crop_pct=1.0, crop_mode="border"),
    "timm: prefetcher": timm_transform(288, use_prefetcher=True, crop_pct=0.95),
    "transformers: ViT": processor("ViTImageProcessor"),
    "transformers: CLIP": processor("CLIPImageProcessor"),
    "transformers: CLIP, PIL": processor("CLIPImageProcessorPil"),
    "transformers: CLIP at 336": processor("CLIPImageProcessor", size={"shortest_edge": 336}, crop_size=336),
    "transformers: DINOv2": processor("BitImageProcessor", size={"shortest_edge": 256}, image_mean=MEAN, image_std=STD),
    "transformers: SigLIP at 384, PIL": processor("SiglipImageProcessorPil", size={"height": 384, "width": 384}),
    "transformers: ResNet": processor("ConvNextImageProcessor", size={"shortest_edge": 224}, image_mean=MEAN, image_std=STD),
    "transformers: DETR": processor("DetrImageProcessor"),
    "transformers: SAM": processor("SamImageProcessor"),
    "transformers: MobileViT": processor("MobileViTImageProcessor", size={"shortest_edge": 288}),
    "transformers: Depth Anything": processor("DPTImageProcessor", size={"height": 518, "width": 518}, keep_aspect_ratio=True, ensure_multiple_of=14, image_mean=MEAN, image_std=STD),
    "transformers: LLaVA": processor("LlavaImageProcessor", size={"shortest_edge": 336}, crop_size=336, do_pad=True),
    "transformers: Qwen2-VL": processor("Qwen2VLImageProcessor"),
    "transformers: SigLIP 2": processor("Siglip2ImageProcessor"),
    "keras: ResNet-50": keras_application("resnet50", 224),
    "keras: MobileNetV2": keras_application("mobilenet_v2", 160),
    "keras: DenseNet": keras_application("densenet", 224, interpolation="bilinear"),
    "keras: EfficientNet": keras_application("efficientnet", 240, interpolation="bicubic"),
    "keras: Resizing and Rescaling": lambda p: keras.layers.Rescaling(1 / 255)(keras.layers.Resizing(180, 180)(tf_read(p))),
    "keras: crop_to_aspect_ratio": lambda p: keras.layers.Resizing(224, 224, crop_to_aspect_ratio=True)(tf_read(p)),
    "tensorflow: resize": lambda p: tf.image.resize(tf_read(p), (224, 224)) / 255.0,
    "tensorflow: convert_image_dtype": lambda p: tf.image.resize(tf.image.convert_image_dtype(tf_read(p), tf.float32), (192, 192))[None],
    "tensorflow: Inception": lambda p: keras.applications.inception_v3.preprocess_input(tf.image.resize(tf_read(p), (299, 299))),
    "tensorflow: pix2pix": lambda p: tf.cast(tf.image.resize(tf_read(p), (256, 256), "nearest"), tf.float32) / 127.5 - 1,
    "tensorflow: cast to bytes": lambda p: tf.cast(tf.image.resize(tf_read(p), (320, 320)), tf.uint8)[None],
    "tensorflow: bicubic, antialias": lambda p: tf.image.resize(tf_read(p), (224, 224), "bicubic", antialias=True) / 255,
    "tensorflow: Lanczos": lambda p: tf.image.resize(tf_read(p), (300, 300), "lanczos3", preserve_aspect_ratio=True),
    "tensorflow: version 1": lambda p: (tf.compat.v1.image.resize_bilinear(tf_read(p)[None], (299, 299)) - 128) / 128,
    "tensorflow: MoveNet": lambda p: tf.cast(tf.image.resize_with_pad(tf_read(p)[None], 192, 192), tf.int32),
    "tensorflow: central_crop": lambda p: tf.image.resize(tf.image.central_crop(tf_read(p), 0.875), (224, 224)),
    "tensorflow: per_image_standardization": lambda p: tf.image.per_image_standardization(tf.image.resize(tf_read(p), (160, 160))),
    "tensorflow: default JPEG decoding": lambda p: tf.image.resize(tf.io.decode_jpeg(tf.io.read_file(p)), (224, 224)) / 255,
    "opencv: resize": lambda p: cv2.resize(cv2.imread(p), (224, 224)),
    "opencv: over 255": lambda p: cv2.resize(rgb(p), (224, 224)) / 255.0,
    "opencv: area": lambda p: cv2.resize(rgb(p), (128, 128), interpolation=cv2.INTER_AREA).astype("float32") / 255,
    "opencv: cubic": lambda p: cv2.resize(cv2.imread(p), (300, 200), interpolation=cv2.INTER_CUBIC),
    "opencv: Lanczos": lambda p: cv2.resize(rgb(p), (512, 512), interpolation=cv2.INTER_LANCZOS4) / np.float32(127.5) - 1,
    "opencv: floats first": lambda p: chw(cv2.resize(rgb(p).astype(np.float32) / 255, (256, 256))),
    "opencv: MiDaS": lambda p: chw((cv2.resize(rgb(p) / 255.0, (384, 384), interpolation=cv2.INTER_CUBIC) - MEAN) / STD).astype(np.float32),
    "opencv: short side and crop": lambda p: chw((short_side_and_crop(rgb(p), 256, 224, cv2.INTER_AREA) / 255 - MEAN) / STD).astype(np.float32),
    "opencv: Caffe's blob": lambda p: cv2.dnn.blobFromImage(cv2.imread(p), 1.0, (300, 300), (104, 177, 123)),
    "opencv: Darknet's blob": lambda p: cv2.dnn.blobFromImage(cv2.imread(p), 1 / 255, (416, 416), swapRB=True),
    "opencv: MobileNet-SSD's blob": lambda p: cv2.dnn.blobFromImage(cv2.imread(p), 0.007843, (300, 300), (127.5,) * 3),
    "opencv: cropped blob": lambda p: cv2.dnn.blobFromImage(cv2.imread(p), 0.017, (224, 224), (103.94, 116.78, 123.68), crop=True),
    "opencv: a square in a corner": square_in_a_corner,
    "opencv: grey": lambda p: cv2.resize(cv2.cvtColor(cv2.imread(p), cv2.COLOR_BGR2GRAY), (48, 48)) / 255,
    "opencv: YOLOX": yolox,
    "pillow: resize": lambda p: pil(p).resize((224, 224)),
    "pillow: over 255": lambda p: np.asarray(pil(p).resize((150, 150), Image.BILINEAR)) / 255,
    "pillow: Teachable Machine": lambda p: np.asarray(ImageOps.fit(pil(p), (224, 224), Image.LANCZOS)).astype(np.float32) / 127.5 - 1,
    "pillow: pad": lambda p: ImageOps.pad(pil(p), (256, 256), color="white"),
    "pillow: contain": lambda p: ImageOps.contain(pil(p), (400, 400)),
    "pillow: thumbnail": thumbnail,
    "pillow: central square": central_square,
    "pillow: grey": lambda p: pil(p).convert("L").resize((64, 64)),
    "pillow: int8 for TFLite": lambda p: (np.asarray(pil(p).resize((96, 96)), np.int16) - 128).astype(np.int8)[None],
    "ultralytics: square": ultralytics_input(new_shape=(640, 640)),
    "ultralytics: rectangle": ultralytics_input(new_shape=(416, 416), auto=True),
    "ultralytics: half": ultralytics_input(torch.float16, new_shape=(320, 320)),
    "ultralytics: bytes": lambda p: LetterBox((384, 640), scaleup=False)(image=cv2.imread(p)),
    "ultralytics: classification": on_pil(classify_transforms(224)),
    "onnxruntime: ResNet": lambda p: ((chw(pil(p).resize((224, 224), Image.LANCZOS)) / 255 - np.reshape(MEAN, (3, 1, 1))) / np.reshape(STD, (3, 1, 1))).astype("float32")[None],
    "onnxruntime: UltraFace": lambda p: chw((cv2.resize(rgb(p), (320, 240)) - np.array([127] * 3)) / 128).astype(np.float32)[None],
    "onnxruntime: YOLOv3": yolov3,
    "onnxruntime: linear": lambda p: chw(onnx_resize(rgb(p).astype(np.float32), (224, 224), method="bilinear") / 255)[None],
    "onnxruntime: cubic": lambda p: chw(onnx_resize(rgb(p) / np.float32(255), (200, 200), method="bicubic"))[None],
    "albumentations: Resize": lambda p: albumentations_normalize(cv2.resize(rgb(p), (256, 256))),
    "albumentations: SmallestMaxSize": lambda p: albumentations_normalize(short_side_and_crop(rgb(p), 160, 128, cv2.INTER_LINEAR)),
    "albumentations: mirrored border": lambda p: albumentations_normalize(longest_side_and_border(rgb(p), 384, cv2.BORDER_REFLECT_101)),
    "albumentations: black border": lambda p: albumentations_normalize(longest_side_and_border(rgb(p), 512, cv2.BORDER_CONSTANT, value=0)),
    "scipy: zoom": lambda p: scipy.ndimage.zoom(rgb(p), (224 / pil(p).height, 224 / pil(p).width, 1), order=1),
}
# fmt: on
