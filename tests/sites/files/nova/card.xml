<interface type="bridge">
  <source bridge="br0"/>
  <model type="virtio"/>
  <driver name="qemu"/>
  <rom enabled="no"/>
</interface>
