<domain type="{{ type }}">
  <name>{{ name }}</name>
  <memory unit="MiB">{{ memory_mib }}</memory>
  <os>
    <type arch="x86_64" machine="pc">hvm</type>
    <kernel>{{ image }}/vmlinuz</kernel>
    <initrd>{{ image }}/initrd</initrd>
    <cmdline>console=ttyS0 root_disk=/dev/vda drivers=virtio_blk nic=virtio_net {{ arguments }}</cmdline>
  </os>
  <features><acpi/></features>
  <cpu mode="custom" check="none">
    <model>qemu64</model>
    <feature policy="disable" name="svm"/>
  </cpu>
  <devices>
    <disk type="file" device="disk">
      <driver name="qemu" type="raw"/>
      <source file="{{ image }}/disk.img"/>
      <target dev="vda" bus="virtio"/>
      <readonly/>
    </disk>
    {% if disk_server %}
    <disk type="network" device="disk">
      <driver name="qemu" type="raw"/>
      <source protocol="nbd"><host name="{{ disk_server }}" port="10809"/></source>
      <target dev="vdb" bus="virtio"/>
    </disk>
    {% elif disk %}
    <disk type="file" device="disk">
      <driver name="qemu" type="raw"/>
      <source file="{{ disk }}"/>
      <target dev="vdb" bus="virtio"/>
    </disk>
    {% endif %}
    <interface type="bridge">
      <source bridge="{{ bridge }}"/>
      <model type="virtio"/>
      <driver name="qemu"/>
      <rom enabled="no"/>
    </interface>
    <serial type="pty"/>
    <controller type="usb" model="none"/>
    <memballoon model="none"/>
  </devices>
</domain>
