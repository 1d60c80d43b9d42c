<interface type="bridge">
  <mac address="52:54:00:00:00:01"/>
  <source bridge="br0"/>
  <model type="virtio"/>
  <driver name="qemu"/>
  <rom enabled="no"/>
</interface>
