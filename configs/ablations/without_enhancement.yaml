# Ablation, after cfapvt: no feature enhancement.
+network_args: {enhancement: false}
