# Ablation, after msiranet: no reverse attention, and one head.
+network_args: {sara: false}
