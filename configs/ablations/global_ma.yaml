# After msiranet: MA as Algorithm 1 describes it. Its cost is quadratic in pixels.
+network_args: {attention: global}
