# Ablation, after msiranet: a 3x3 convolution in place of PMA.
+network_args: {pma: false}
